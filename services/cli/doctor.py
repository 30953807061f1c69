"""`readroom doctor`."""

import typer

from services.cli.options import Config, DataDir, SendTo

LEVEL_STYLES = {"ok": "green", "note": "bold yellow", "FAULT": "bold red"}


def doctor(config: Config = None, data_dir: DataDir = None, send_to: SendTo = None) -> None:
    """Check the settings, stores, broker, models and every destination. Nothing is sent to any of them to keep."""
    from rich.console import Console
    from rich.text import Text

    from services.runtime.doctor.checks import run_checks
    from shared.printable import printable
    from shared.redaction import silence_image_libraries

    silence_image_libraries()
    console = Console(soft_wrap=True)
    faults = 0
    for check in run_checks(config=config, data_dir=data_dir, send_to=send_to):
        if check.level == "FAULT":
            faults += 1
        line = printable(f"{check.subject}: {check.found}")
        console.print(Text.assemble((f"{check.level:<7}", LEVEL_STYLES[check.level]), line))
        if check.remedy:
            console.print(Text(f"{'':<7}{printable(check.remedy)}", "bold"))
    noun = "fault" if faults == 1 else "faults"
    console.print(Text(f"\n{faults} {noun} to mend." if faults else "\nNo faults."))
    raise typer.Exit(1 if faults else 0)
