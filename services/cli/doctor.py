"""The command itself."""

import typer

from services.cli.options import Config, DataDir, SendTo

STYLES = {"ok": "green", "note": "bold yellow", "FAULT": "bold red"}


def doctor(config: Config = None, data_dir: DataDir = None, send_to: SendTo = None) -> None:
    """Check the settings, stores, broker, models and every destination. Nothing is sent to any of them to keep."""
    from rich.console import Console
    from rich.text import Text

    from services.runtime.doctor.checks import examine
    from shared.logs import silence_image_libraries
    from shared.printable import printable

    silence_image_libraries()
    console, faults = Console(soft_wrap=True), 0
    for check in examine(config=config, data_dir=data_dir, send_to=send_to):
        faults += check.level == "FAULT"
        told = printable(f"{check.subject}: {check.found}")
        console.print(Text.assemble((f"{check.level:<7}", STYLES[check.level]), told))
        if check.remedy:
            console.print(Text(f"{'':<7}{printable(check.remedy)}", "bold"))
    console.print(Text(f"\n{faults} {'fault' if faults == 1 else 'faults'} to mend." if faults else "\nNo faults."))
    raise typer.Exit(1 if faults else 0)
