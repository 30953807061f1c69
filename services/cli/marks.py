"""`readroom mark`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from services.cli.listing import FormatOption, print_rows
from services.cli.options import By, CaseId, Config, DataDir
from services.runtime.site import open_site
from shared.errors import InputError

commands = typer.Typer(help="Say where Readroom was right or wrong, for `readroom learn`.", no_args_is_help=True)

FindingIndex = Annotated[int, typer.Argument(metavar="FINDING", help="Its place among the findings, from 0.")]


@commands.command()
def findings(config: Config = None, data_dir: DataDir = None, limit: int = 50, output: FormatOption = "table") -> None:
    """List the findings of the latest cases, with the ids that marks need."""
    from shared.cases.listing import list_cases

    rows = [
        {
            "case": case.id,
            "outcome": case.report["outcome"],
            "finding": str(at) if finding else "",
            **{name: finding.get(name) or "" for name in ("label", "side")},
            "study_uid": case.report["source"]["study_uid"] or "",
        }
        for case in list_cases(open_site(data_dir, config).database, limit=limit)
        if case.report
        for at, finding in enumerate(case.report["findings"] or [{}])
    ]
    print_rows(["case", "outcome", "finding", "label", "side", "study_uid"], rows, output)


@commands.command()
def confirm(case: CaseId, finding: FindingIndex, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """The finding is right."""
    _mark(data_dir, config, case, action="confirm", finding=finding, by=by)


@commands.command()
def reject(case: CaseId, finding: FindingIndex, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """The finding is a false alarm."""
    _mark(data_dir, config, case, action="reject", finding=finding, by=by)


@commands.command()
def relabel(
    case: CaseId, finding: FindingIndex, label: str, by: By, config: Config = None, data_dir: DataDir = None
) -> None:
    """The finding is disease, of another kind."""
    _mark(data_dir, config, case, action="relabel", finding=finding, label=label, by=by)


@commands.command()
def missed(
    case: CaseId,
    label: str,
    by: By,
    column: Annotated[int, typer.Option(help="Of a pixel inside the lesion, from 0.")],
    row: Annotated[int, typer.Option(help="Of that pixel, from 0.")],
    slice_index: Annotated[int, typer.Option("--slice", help="CT: from 0 at the foot, as in the mask.")] = 0,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """A lesion was missed. Its region is grown from a point."""
    _mark(
        data_dir,
        config,
        case,
        action="missed",
        label=label,
        by=by,
        point={"column": column, "row": row, "slice": slice_index},
    )


@commands.command("list")
def list_(config: Config = None, data_dir: DataDir = None, output: FormatOption = "table") -> None:
    """List the marks that have not been withdrawn."""
    from shared.cases.marks import list_marks

    columns = ["id", "at", "by", "case_id", "action", "finding", "label", "revision", "about", "token", "replaced_by"]
    rows = []
    for mark in list_marks(open_site(data_dir, config).database):
        fields = mark.model_dump() | {"about": mark.about}
        rows.append({name: "" if fields[name] is None else str(fields[name]) for name in columns})
    print_rows(columns, rows, output)


@commands.command()
def withdraw(
    mark_id: Annotated[str, typer.Argument(metavar="ID")], config: Config = None, data_dir: DataDir = None
) -> None:
    """Take a mark back."""
    from shared.cases.marks import find_mark, withdraw_mark

    site = open_site(data_dir, config)
    if not (mark := find_mark(site.database, mark_id)):
        raise InputError(f"There is no mark {mark_id}.")
    withdraw_mark(site.database, mark)
    site.record("Withdraw a mark", mark.case_id or mark.id)
    print(f"Withdrew mark {mark_id}.")


def _mark(data_dir: Path | None, config: Path | None, case_id: str, **fields: Any) -> None:
    from pydantic import ValidationError

    from services.runtime.marking import make_mark
    from shared.objects import open_store
    from shared.records.marks import MarkRequest

    try:
        request = MarkRequest(**fields)
    except ValidationError as error:
        raise InputError("; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())) from None
    site = open_site(data_dir, config)
    mark = make_mark(site.database, open_store(site.settings.store), site.settings.models, case_id, request)
    site.record("Mark a case", case_id, mark.by)
    print(f"Stored mark {mark.id}.")
    if not all(example.offered for example in mark.examples):
        print("The network saw nothing there, so no rule can learn to find it. It counts as a miss in comparisons.")
