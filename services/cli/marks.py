"""`readroom mark`."""

from pathlib import Path
from typing import Annotated

import typer

from services.cli.listing import FormatOption, print_rows
from services.cli.options import By, CaseId, Config, DataDir
from services.runtime.site import open_site

commands = typer.Typer(help="Say where Readroom was right or wrong, for `readroom learn`.", no_args_is_help=True)

FindingIndex = Annotated[int, typer.Argument(metavar="FINDING", help="Its place among the findings, from 0.")]


@commands.command()
def findings(config: Config = None, data_dir: DataDir = None, limit: int = 50, output: FormatOption = "table") -> None:
    """List the findings of the latest cases, with the ids that marks need."""
    from services.runtime.admin.marks import FINDING_COLUMNS, finding_rows

    print_rows(FINDING_COLUMNS, finding_rows(open_site(data_dir, config), limit), output)


@commands.command()
def confirm(case: CaseId, finding: FindingIndex, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Mark a finding as right."""
    _mark(data_dir, config, case, action="confirm", finding=finding, by=by)


@commands.command()
def reject(case: CaseId, finding: FindingIndex, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Mark a finding as a false alarm."""
    _mark(data_dir, config, case, action="reject", finding=finding, by=by)


@commands.command()
def relabel(
    case: CaseId, finding: FindingIndex, label: str, by: By, config: Config = None, data_dir: DataDir = None
) -> None:
    """Mark a finding as disease of another kind."""
    _mark(data_dir, config, case, action="relabel", finding=finding, label=label, by=by)


@commands.command()
def missed(
    case: CaseId,
    label: str,
    by: By,
    column: Annotated[int, typer.Option(help="The column of a pixel inside the lesion, from 0.")],
    row: Annotated[int, typer.Option(help="The row of that pixel, from 0.")],
    slice_index: Annotated[int, typer.Option("--slice", help="CT: from 0 at the foot, as in the mask.")] = 0,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Mark a lesion that was missed. Its region is grown from a point."""
    point = {"column": column, "row": row, "slice": slice_index}
    _mark(data_dir, config, case, action="missed", label=label, by=by, point=point)


@commands.command("list")
def list_(config: Config = None, data_dir: DataDir = None, output: FormatOption = "table") -> None:
    """List the marks that have not been withdrawn."""
    from services.runtime.admin.marks import MARK_COLUMNS, mark_rows

    print_rows(MARK_COLUMNS, mark_rows(open_site(data_dir, config)), output)


@commands.command()
def withdraw(
    mark_id: Annotated[str, typer.Argument(metavar="ID")], config: Config = None, data_dir: DataDir = None
) -> None:
    """Take a mark back."""
    from services.runtime.admin.marks import withdraw

    withdraw(open_site(data_dir, config), mark_id)
    print(f"Withdrew mark {mark_id}.")


def _mark(data_dir: Path | None, config: Path | None, case_id: str, **fields: object) -> None:
    from services.runtime.admin.marks import add_mark, mark_request

    request = mark_request(**fields)
    mark = add_mark(open_site(data_dir, config), case_id, request)
    print(f"Stored mark {mark.id}.")
    if not all(example.offered for example in mark.examples):
        print("The network saw nothing there, so no rule can learn to find it. It counts as a miss in comparisons.")
