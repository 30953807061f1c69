"""Shows a run's progress and its results in a terminal."""

from collections import Counter
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from readroom.progress import Progress
from readroom.result import Result
from shared.intake.files import explain
from shared.intake.neighbours import UNNAMED
from shared.printable import printable
from shared.records.report import NOTICE

OUTCOME_STYLES = {
    "suspected": "bold red",
    "nothing_detected": "bold",
    "inconclusive": "bold yellow",
    "not_analysed": "bold magenta",
}


class ReadingProgress:
    """A spinner on standard error, or a line per case where that is no terminal."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._spinner = Spinner("dots", "Reading")
        self._live = Live(self._spinner, console=self._console, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, progress: Progress) -> None:
        """Shows how many cases are done, and the time left."""
        if self._console.is_terminal:
            self._spinner.update(text=Text(f"Reading: {progress}"))
        elif progress.total > 1:
            self._console.print(Text(f"Read {progress}"), soft_wrap=True)


class CaseSummaries:
    """A few lines on each case, kept until the run ends."""

    def __init__(self) -> None:
        self.has_faults = False
        self._lines: list[Text | Padding] = []
        self._errors: list[str] = []
        self._outcomes: Counter[str] = Counter()
        self._reused = 0

    def add(self, result: Result) -> None:
        """Keeps the lines on a case."""
        report = result.report
        self._outcomes[report.outcome_in_words] += 1
        self._reused += result.is_reused
        errors = list(result.format_errors)
        if report.comparison and report.comparison.reason:
            errors.append(report.comparison.summary)
        self.has_faults |= result.is_unreadable or bool(errors)
        self._errors += [f"{result.name}: {error}" for error in errors]
        outcome = report.outcome_in_words.upper()
        style = OUTCOME_STYLES["inconclusive" if report.has_only_other_findings else report.outcome]
        self._lines.append(Text.assemble("\n", (outcome, style), f"  {result.name}"))
        self._lines.append(Text(f"  {printable(report.summary)}"))
        findings = [*report.findings, *report.other_findings]
        explanations = dict.fromkeys(finding.explanation for finding in findings)  # a toothless jaw's are the same
        self._lines += [Padding(Text(explanation), (0, 0, 0, 4), expand=False) for explanation in explanations]
        self._lines += [Text(f"  {note}") for note in [report.not_assessed_in_words, *report.measurement_notes] if note]
        notes = [f"Warning: {warning}" for warning in report.warnings]
        for entry in [*report.skipped, *result.damaged_files]:
            files = explain([entry]) if len(entry.files) == 1 else f"{len(entry.files)} files: {entry.reason.message}"
            if files not in report.summary and entry.files != [UNNAMED]:
                notes.append(f"Skipped {files}")
        notes.append(f"Already done: files in {result.folder}" if result.is_reused else f"Files in {result.folder}")
        self._lines += [Text(f"  {printable(note)}", "dim") for note in notes]

    def print(self, to_stderr: bool) -> None:
        """Prints the cases and the research-use notice, and then any file or comparison that could not be made."""
        console = Console(stderr=to_stderr)
        for line in [*self._lines, *self._totals(), Text(f"\n{NOTICE}", "dim")]:
            console.print(line, soft_wrap=isinstance(line, Text))
        for error in self._errors:
            Console(stderr=True).print(Text(error, "bold red"), soft_wrap=True)

    def _totals(self) -> list[Text]:
        if self._outcomes.total() < 2:
            return []
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.most_common())
        reused = f" {self._reused} had been done before." if self._reused else ""
        return [Text(f"\n{self._outcomes.total()} cases: {counts}.{reused}", "bold")]
