from decimal import Decimal

import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import write

from lakelogic_dagster.authoring.yaml_text import Noted, to_yaml
from lakelogic_dagster.contract.yaml_document import from_file

TRICKY = [
    "NO",
    "on",
    "010",
    "1.10",
    "1e3",
    "0x1F",
    "12:30",
    "2024-01-01",
    "~",
    "",
    "a: b",
    "a b\n",
    "a\nb\n",
    "a #b",
    "<<",
    "- a",
    ".5",
]
TEXTS = (
    st.sampled_from(TRICKY) | st.text("a1 :#,'\"\\\n\t[]{}-?.é\x85\u2028\0") | st.text("ab ", min_size=120)
)
VALUES = st.recursive(
    TEXTS | st.integers(-99, 99) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(VALUES, TEXTS)
@example(TRICKY, "a\nb: c")
@example(dict.fromkeys(TRICKY, "word " * 40 + "end"), "a\u2028b: c")
def test_any_value_reads_back_the_same_whatever_its_comment(value, comment):
    text = to_yaml(
        {"key": Noted(value, comment), "list": [Noted(value, comment), {"a": Noted(value, comment)}]}, comment
    )
    expected = {"key": value, "list": [value, {"a": value}]}
    assert yaml.safe_load(text) == expected
    assert from_file(write("draft.yaml", text)).root == expected


def test_layout():
    fields = [Noted({"name": "id", "type": "decimal(8,2)", "min": Decimal("0.50")}, "short")]
    rules = [Noted({"name": "in_order", "sql": "b >= a"}, "Why.", is_above=True)]
    assert to_yaml({"version": "1.0.0", "dataset": "x", "fields": fields, "rules": rules}, "Heading") == (
        "# Heading\n\nversion: 1.0.0\ndataset: x\n\n"
        'fields:\n  - {name: id, type: "decimal(8,2)", min: 0.50}  # short\n\n'
        "rules:\n  # Why.\n  - name: in_order\n    sql: b >= a\n"
    )
