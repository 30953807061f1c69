"""The manual's links lead somewhere, the files that it names exist, and its commands parse."""

import re
import shlex
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
from typer import Exit
from typer.main import get_command

from services.cli.main import app

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
FENCED = re.compile(r"^```.*?\n(.*?)^```", re.S | re.M)
COMMAND = re.compile(r"(?:^|&& |exec web |^[A-Z_]+=\S+ |\.venv/bin/)readroom ([^#|&\n]*)", re.M)
READROOM = get_command(app)

every_page = pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *MANUAL], ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text())


def blocks(page):
    return "\n".join(FENCED.findall(page.read_text())).replace("\\\n", " ")


def quotes(page):
    return "\n".join(quote.replace("\n", " ") for quote in re.findall(r"`([^`]+)`", prose(page)))


def links(page):
    found = re.findall(r'\]\(([^)\s]+)\)|<img src="([^"]+)"', prose(page))
    return [link for link in map("".join, found) if "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def complaint(line, folder):
    """What the command says of these arguments before it runs. Each names a file in `folder`, should it need one."""
    command, words = READROOM, shlex.split(line)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if not (command := command.get_command(None, words.pop(0))):
            return "no such command"
    with chdir(tempfile.mkdtemp(dir=folder)):
        for path in sorted((Path(word) for word in words if not word.startswith(("/", "..", "~"))), reverse=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        try:
            command.make_context("readroom", words)
        except Exit:  # after --help
            pass
        except Exception as error:  # Typer keeps the parser's own kinds private
            return repr(error)
    return None


@every_page
def test_links_and_anchors_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


@every_page
def test_the_files_and_modules_that_it_names_exist(page):
    folders = "services|shared|tests|training|benchmarks|deploy|docs"
    paths = re.findall(rf"^((?:{folders})/[\w./-]+)$", quotes(page), re.M)
    modules = re.findall(rf"python -m ((?:{folders})(?:\.\w+)*)", page.read_text())
    paths += [name if (ROOT / (name := module.replace(".", "/"))).is_dir() else f"{name}.py" for module in modules]
    assert [path for path in paths if not (ROOT / path).exists()] == []


@every_page
def test_commands_parse(page, tmp_path):
    """One in a block must be whole. Of one in running text, only the command's and the options' names count."""
    # The first --help may be taken for the value of an option that the text left open.
    named = [re.sub(r"[\[\]]", "", line) + " --help" * 2 for line in COMMAND.findall(quotes(page))]
    lines = [*COMMAND.findall(blocks(page)), *named]
    assert {line: said for line in lines if (said := complaint(line, tmp_path))} == {}


@pytest.mark.parametrize(
    "line",
    [
        "analyse a --out b",
        "analyze a",
        "analyze a --out b --jsno",
        "learn --exam chest",
        "status now",
        "mark no",
        "status --no --help",
    ],
)
def test_a_wrong_command_would_be_caught(line, tmp_path):
    assert complaint(line, tmp_path)


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} - set(links(ROOT / "README.md")) == set()
