"""Reads the manual's pages, and follows the tutorial as a reader would."""

import contextlib
import io
import os
import re
import runpy
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

from typer.testing import CliRunner

from lakelogic_dagster.cli.app import app
from support import ROOT, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


class Block(NamedTuple):
    """A fenced code block, with the prose between the previous block and it."""

    kind: str
    code: str
    prose: str


def blocks_of(page):
    found = re.findall(r"(.*?)^ *```(\w*)\n(.*?)^ *```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [Block(kind, textwrap.dedent(code), " ".join(prose.split())) for prose, kind, code in found]


def commands_of(block):
    """Each command's words, with the output that a `console` block shows for it."""
    if block.kind == "console":
        calls = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.code, re.MULTILINE)
    else:
        calls = [(line, "") for line in block.code.replace("\\\n", " ").splitlines()]
    return [(words, shown) for line, shown in calls if (words := shlex.split(line, comments=True))]


def assert_shown(shown, printed):
    """In the manual, `...` stands for anything."""
    pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
    assert not shown or re.fullmatch(pattern, printed.strip(), re.DOTALL), (
        f"{shown}\nBut it printed:\n{printed}"
    )


def lakelogic(arguments, exit_codes=(0,)):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code in exit_codes, f"lakelogic {shlex.join(arguments)}\n{done.output}"
    return done.output


def follow_tutorial(use_dagster):
    """Does all that the page says in the current folder. `use_dagster` gets the arguments of `dg`."""
    for block in blocks_of(TUTORIAL):
        if edit := re.search(r"Open `(\S+)` .*? change `(\w+)` to `(\S+)`", block.prose):
            file, old, new = Path(edit[1]), f',"{edit[2]}",', f',"{edit[3]}",'
            assert file.read_bytes().count(old.encode()) == 1
            file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
        if saved := re.search(r"Save this as `(\S+)`:$", block.prose):
            assert Path(saved[1]).parent.is_dir()
            write(saved[1], block.code)
        elif "pip install" not in block.code:  # scripts/check-install covers installing.
            assert block.kind in ("sh", "console"), (
                f"The tutorial does not say what to do with:\n{block.code}"
            )
            for words, shown in commands_of(block):
                assert_shown(shown, _execute(words, use_dagster))


def _execute(words, use_dagster):
    match words:
        case ["lakelogic", *arguments]:
            return lakelogic(arguments)
        case ["python", script]:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                runpy.run_path(script, run_name="__main__")
            return printed.getvalue()
        case ["mkdir", *folders]:
            for folder in folders:
                Path(folder).mkdir()
        case ["cd", folder]:
            os.chdir(folder)
        case ["dg", *arguments]:
            use_dagster(arguments)
        case _:
            raise AssertionError(f"Teach this function to run: {shlex.join(words)}")
    return ""
