import json
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from support import write
from typer.testing import CliRunner

from lakelogic_dagster.cli.app import app


class Imported(NamedTuple):
    contract: dict
    screen: str
    comments: str

    def lists(self, *parts):
        """Whether each is named on screen and in a comment, among what was not carried over."""
        places = [" ".join(text.split()).partition("To know:")[0] for text in (self.screen, self.comments)]
        return all(part in place.partition("Not carried over:")[2] for part in parts for place in places)

    @property
    def fields(self):
        return {field["name"]: field for field in self.contract["model"]["fields"]}


@pytest.fixture
def command():
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def imported(command):
    """Imports YAML text, or a dict as JSON, to c.yaml."""

    def run(content, *more):
        is_text = isinstance(content, str)
        file = write("given.yml" if is_text else "given.json", content if is_text else json.dumps(content))
        done = command("import", file, "--output", "c.yaml", *more)
        assert done.exit_code == 0, done.output
        text = Path("c.yaml").read_text()
        comments = "\n".join(line[1:] for line in text.splitlines() if line.startswith("#"))
        return Imported(yaml.safe_load(text), done.stdout, comments)

    return run
