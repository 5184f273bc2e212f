"""The benchmark is not run here. These check that it still fits the code, and its page the results."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run(script):
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_page_is_what_the_stored_results_give():
    generated = run("from benchmarks import page; print(page.text(), end='')")
    assert generated == (ROOT / "docs" / "performance.md").read_text("utf-8"), "Run make bench BENCH=--page"


def test_every_shortcut_can_still_be_switched_off():
    run("""
import inspect
from benchmarks import switches

for shortcut in switches.SHORTCUTS:
    for owner, attribute, stand_in in switches.replacements(shortcut):
        if inspect.isfunction(usual := getattr(owner, attribute)) and inspect.isfunction(stand_in):
            parameters = inspect.signature(usual).parameters.values()
            inspect.signature(stand_in).bind(*(one for one in parameters if one.kind != one.KEYWORD_ONLY))
""")
