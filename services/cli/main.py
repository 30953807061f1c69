"""The `readroom` command. Each subcommand imports its machinery when it runs, so that starting is quick."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from services.cli import accounts, backups, classifier, compare, marks, models, operating, regions, segment
from services.cli.analyze import analyze
from services.cli.deleting import deleting
from services.cli.demo import demo
from services.cli.doctor import doctor
from services.cli.evaluate import evaluate
from services.cli.fetch import fetch
from services.cli.serve import run, serve
from shared.errors import InputError, UnavailableError

COLLECT_AFTER_OBJECTS = 500_000


class App(typer.Typer):
    """A Typer application that prints a user's error as one line, and exits with 2."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Runs the command line."""
        # Imports make half a million objects that last. Searching them for garbage, as they are made and again at exit,
        # would take a fifth of an `analyze`.
        gc.set_threshold(COLLECT_AFTER_OBJECTS)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # users' names may not fit the terminal's encoding
        try:
            return super().__call__(*args, **options)
        except (InputError, UnavailableError) as error:
            print(f"readroom: {error}", file=sys.stderr)
            sys.exit(2)


app = App(
    help="An automatic first read of head CTs and dental X-rays. For research; not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # rich tracebacks can show patient data
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"readroom {version('readroom')}")
        raise typer.Exit


@app.callback()
def common_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Declares the options that come before a subcommand."""


def _list_under(heading: str, *commands: Callable[..., None], **groups: typer.Typer) -> None:
    """Adds commands and groups of commands to the application, under one heading of `--help`."""
    for command in commands:
        app.command(rich_help_panel=heading)(command)
    for name, group in groups.items():
        app.add_typer(group, name=name, rich_help_panel=heading)


_list_under("Reading", demo, analyze, serve, run, fetch)
_list_under("Operating", doctor, operating.status, operating.pause, operating.resume)
_list_under("Operating", operating.retry, operating.force, operating.cancel, operating.resend, delete=deleting)
_list_under("Operating", backups.backup, backups.restore)
_list_under("Access", accounts.audit, users=accounts.users, tokens=accounts.tokens)
_list_under("Checking and teaching", evaluate, models.learn)
_list_under("Checking and teaching", mark=marks.commands, models=models.commands)
_list_under("Tools", segment.segment, compare.compare, regions.regions, classifier=classifier.commands)
