"""A database's own SQL. It is passed on as written, so only its outline is read here."""

import re
from collections.abc import Callable, Iterator

from lakelogic_dagster.contract.values.env_variables import VARIABLE

_TOKEN = re.compile(
    r"""
      (?P<comment> --[^\n]* | /\*.*?\*/ )
    | (?P<variable> \$\{\w+\} | '\$\{\w+\}'(?!') )
    | (?P<quoted> \b[Ee]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | "(?:[^"]|"")*" | `[^`]*`
        | (?P<tag>\$\w*\$).*?(?P=tag) )
    | (?P<end> ; )
    | (?P<space> \s+ )
    | (?P<other> \w+ | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_NAME_PART = r'"(?:[^"]|"")+"|[^".]+'


def _tokens(query: str) -> Iterator[re.Match[str]]:
    """Those of the one statement. Raises `ValueError` with a message for the contract's author."""
    has_ended = False
    for token in _TOKEN.finditer(query):
        if token["end"]:
            has_ended = True
        elif has_ended and not (token["space"] or token["comment"]):
            raise ValueError("this is more than one statement. Write a single SELECT.")
        elif token["quoted"] and (inside := VARIABLE.search(token[0])):
            raise ValueError(
                f"{inside[0]} is sent as a bound value, so it cannot be part of a quoted text or name. "
                f"Join texts with ||, as in {inside[0]} || '%'."
            )
        elif not has_ended:
            yield token


def checked_query(query: str) -> str:
    if not any(token["other"] for token in list(_tokens(query))):
        raise ValueError("the query is empty. Write a SELECT.")
    return query


def with_placeholders(query: str, placeholder: Callable[[int], str]) -> tuple[str, list[str]]:
    """The statement, fit to stand in brackets, and the `${VAR}` for each placeholder, numbered from 1."""
    parts, variables = [], []
    for token in _tokens(query):
        if token["variable"]:
            variables.append(token[0].strip("'"))
        parts.append(placeholder(len(variables)) if token["variable"] else token[0])
    return "".join(parts) + "\n", variables


def name_parts(table_name: str) -> list[str]:
    """`sales."Order.Lines"` has two."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", table_name) or "${" in table_name:
        raise ValueError(f"'{table_name}' is not a table's name. Write it as in orders or sales.orders.")
    parts = re.findall(_NAME_PART, table_name)
    return [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts]
