"""Rewrite the list of functions in docs/reference/sql.md from the function table.

Run it with: python scripts/sql_docs.py
"""

from pathlib import Path

from lakelogic_dagster.sql.functions import FUNCTIONS

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "sql.md"
MARKER = "<!-- Below this line the page is written by scripts/sql_docs.py. -->\n"


def current_page() -> str:
    functions = sorted(set(FUNCTIONS.values()), key=lambda function: function.name)
    lines = [PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER.rstrip()]
    for topic in sorted({function.topic for function in functions}):
        lines += ["", f"### {topic}", "", "| Function | Also spelled | Notes |", "|---|---|---|"]
        for function in functions:
            if function.topic == topic:
                aliases = ", ".join(f"`{alias}`" for alias in function.aliases)
                note = function.note.replace("|", "\\|")
                lines.append(f"| `{function.signature}` | {aliases} | {note} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
