"""The `readroom` command. Each subcommand imports its machinery when it runs, so that starting is quick."""

import atexit
import gc
import io
import sys
from typing import Any

import typer

from services.cli import accounts, classifier, operating, regions
from services.cli.analysis.command import analyze
from services.cli.demo import demo
from services.cli.doctor.command import doctor
from services.cli.evaluation.command import evaluate
from services.cli.fetch import fetch
from services.cli.resend import resend
from services.cli.running.commands import run, serve
from services.cli.segmenting import compare_command, segment_command
from services.cli.teaching import mark_commands, model_commands
from shared.errors import InputError, UnavailableError

COLLECT_AFTER_OBJECTS = 500_000


class App(typer.Typer):
    def __call__(self, *args: Any, **options: Any) -> Any:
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


app.command()(analyze)
app.command()(serve)
app.command()(run)
app.command()(fetch)
app.command()(doctor)
app.command()(operating.status)
app.command()(operating.pause)
app.command()(operating.resume)
app.command()(operating.retry)
app.command()(operating.force)
app.command()(operating.cancel)
app.command()(resend)
app.add_typer(operating.deleting, name="delete")
app.add_typer(accounts.users, name="users")
app.add_typer(accounts.tokens, name="tokens")
app.command()(accounts.audit)
app.command()(demo)
app.command()(evaluate)
app.add_typer(mark_commands.commands, name="mark")
app.command()(model_commands.learn)
app.add_typer(model_commands.commands, name="models")
app.command()(segment_command.segment)
app.command()(compare_command.compare)
app.command()(regions.regions)
app.add_typer(classifier.commands, name="classifier")
