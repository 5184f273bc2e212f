"""The hooks of sqlglot's parser that `sql.binder.parser` overrides. A renamed one would be ignored."""

import pytest
from sqlglot.dialects.duckdb import DuckDB


@pytest.mark.parametrize("name", ["_replace_lambda", "_warn_unsupported"])
def test_the_parser_still_has_the_hook(name):
    assert callable(getattr(DuckDB().parser(), name))
