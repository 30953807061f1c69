"""Run benchmarks, each beside its peer, and write their figures into the page. The other sections' figures stay."""

import argparse
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.inputs import Inputs, MissingInputError
from benchmarks.page import describe_machine, write_section
from benchmarks.sections import SECTIONS
from shared.redaction import silence_image_libraries

USUAL = [name for name, section in SECTIONS.items() if not section.slow]
SLOW = [name for name in SECTIONS if name not in USUAL]


def parse() -> tuple[list[str], Path, Inputs]:
    """Returns the sections to run, the page to write and the inputs, from the command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", default=USUAL, help=f"by default: {', '.join(USUAL)}; only by name: {', '.join(SLOW)}"
    )
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs/benchmarks.md")
    parser.add_argument("--scan", dest="scan_folder", type=Path, help="a whole head CT in DICOM; else one is drawn")
    parser.add_argument("--panoramic", dest="panoramic_file", type=Path, help="a picture; else one is drawn")
    parser.add_argument(
        "--blast-ct", type=Path, help="the Python of an environment with blast-ct==2.1.0; takes minutes"
    )
    parser.add_argument("--pictures", type=Path, help="for classifiers: one subfolder of pictures per class")
    parser.add_argument("--encoder", type=Path, help="for classifiers: from `python -m training.picture_encoder`")
    options = vars(parser.parse_args())
    names, page = options.pop("sections"), options.pop("page")
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"no such section: {', '.join(unknown)}. There are: {', '.join(SECTIONS)}")
    if absent := [str(path) for path in options.values() if path and not path.exists()]:
        parser.error(f"not found: {', '.join(absent)}")
    return names, page, Inputs(**options)


def main() -> None:
    """Runs each section and writes its figures, and exits with an error if any could not run."""
    names, page, inputs = parse()
    silence_image_libraries()
    titles = [section.title for section in SECTIONS.values()]
    failed = []
    for name in names:
        print(f"{name}...", end=" ", flush=True)
        section = SECTIONS[name]
        started = time.perf_counter()
        try:
            figures = import_module(section.module).run(inputs)
        except Exception as error:  # one section must not cost the others
            print(error if isinstance(error, MissingInputError) else traceback.format_exc())
            failed.append(name)
            continue
        write_section(page, titles, section.title, figures, describe_machine())
        print(f"{time.perf_counter() - started:.0f} s")
    if failed:
        sys.exit(f"Not measured, and left as they were in {page}: {', '.join(failed)}")
    print(f"The figures are in {page}")


if __name__ == "__main__":
    main()
