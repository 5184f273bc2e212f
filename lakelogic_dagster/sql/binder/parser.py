"""Parsing: DuckDB's dialect, with every function call left as it was written."""

import functools
import itertools

from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import TokenType

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.errors import first_line
from lakelogic_dagster.sql.binder import as_written
from lakelogic_dagster.sql.errors import SqlError

MAX_DEPTH = 100
# sqlglot needs over twenty stack frames for each.
MAX_BRACKETS = 30
_NESTING = {
    **dict.fromkeys((TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE), 1),
    **dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE), -1),
}
_TYPES = {
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR", "NVARCHAR", "JSON"), dt.TEXT),
    **dict.fromkeys(("DOUBLE", "FLOAT"), dt.FLOAT),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPNTZ", "TIMESTAMPLTZ", "DATETIME"), dt.TIMESTAMP),
    **dict.fromkeys(("VARBINARY", "BINARY", "BLOB"), dt.BINARY),
    "BIGINT": dt.INT64,
    "INT128": dt.decimal(dt.MAX_PRECISION, 0),
    "INT": dt.INT32,
    "SMALLINT": dt.INT16,
    "BOOLEAN": dt.BOOLEAN,
    "DATE": dt.DATE,
}


@functools.lru_cache(maxsize=8192)
def parse(sql: str) -> exp.Expr:
    """The one statement or expression in `sql`. The tree is shared, so leave it as it is."""
    too_deep = SqlError(
        f"the SQL is nested more than {MAX_BRACKETS} brackets or {MAX_DEPTH} levels deep. "
        "Split it into steps or rules."
    )
    try:
        tokens = as_written.tokens_of(sql)
        nesting = itertools.accumulate(_NESTING.get(token.token_type, 0) for token in tokens)
        if max(nesting, default=0) > MAX_BRACKETS:
            raise too_deep
        found = as_written.trees_of(tokens, sql)
    except ParseError as error:
        if isinstance(error.__context__, RecursionError):
            raise too_deep from None
        where = error.errors[0] if error.errors else {}
        near = f" near '{where['highlight']}' (its line {where['line']})" if where.get("highlight") else ""
        raise SqlError(f"the SQL cannot be read{near}. Check its brackets, quotes and keywords.") from None
    except SqlglotError as error:
        raise SqlError(f"the SQL cannot be read: {first_line(error)}. Check its quotes.") from None
    except RecursionError:
        raise too_deep from None
    if len(found) != 1:
        raise SqlError("write exactly one condition or query here.")
    # No token adds more than a few levels.
    if len(tokens) > MAX_DEPTH // 4 and _depth(found[0]) > MAX_DEPTH:
        raise too_deep
    return found[0]


def _depth(root: exp.Expr) -> int:
    """A chain of ANDs or of ORs is one level."""
    deepest, waiting = 0, [(root, 1)]
    while waiting:
        current, depth = waiting.pop()
        deepest = max(deepest, depth)
        for child in current.iter_expressions():
            chained = isinstance(current, exp.Connector) and type(child) is type(current)
            waiting.append((child, depth + (not chained)))
    return deepest


def shown(tree: exp.Expr) -> str:
    text = as_written.text_of(tree)
    return text if len(text) <= 60 else text[:57] + "..."


def unsupported(tree: exp.Expr) -> SqlError:
    return SqlError(f"'{shown(tree)}' is not supported in contract SQL.")


def allow_only(tree: exp.Expr, *clauses: str) -> None:
    """Refuse any other part of the syntax, which would otherwise be ignored."""
    for name, value in tree.args.items():
        if name not in clauses and value not in (None, False, []):
            part = value[0] if isinstance(value, list) else value
            raise unsupported(part if isinstance(part, exp.Expr) else tree)


def datatype(tree: exp.DataType) -> DataType:
    name = tree.this.name if isinstance(tree.this, exp.DType) else ""
    if name == "DECIMAL":
        try:
            return dt.parse_type(f"decimal({','.join(part.name for part in tree.expressions)})")
        except ValueError as error:
            raise SqlError(str(error)) from None
    if name == "ARRAY" and len(tree.expressions) == 1:
        return dt.list_of(datatype(tree.expressions[0]))
    if name == "MAP" and len(tree.expressions) == 2 and datatype(tree.expressions[0]) == dt.TEXT:
        return dt.map_of(datatype(tree.expressions[1]))
    if name == "STRUCT" and tree.expressions and all(one.args.get("kind") for one in tree.expressions):
        members = {one.name: datatype(one.args["kind"]) for one in tree.expressions}
        if len({name.lower() for name in members}) == len(tree.expressions):
            return dt.struct_of(members)
    if name not in _TYPES:
        raise SqlError(
            f"cannot cast to {shown(tree)}. Use BIGINT, INTEGER, DOUBLE, DECIMAL(p,s), VARCHAR, BOOLEAN, "
            "DATE or TIMESTAMP."
        )
    return _TYPES[name]


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quoted_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _find(sql: str, *kinds: type[exp.Expr]) -> list[exp.Expr]:
    """Nothing is found in SQL that cannot be read. Binding it reports that."""
    return [one for one in _nodes(sql) if isinstance(one, kinds)]


@functools.lru_cache(maxsize=8192)
def _nodes(sql: str) -> list[exp.Expr]:
    try:
        return list(parse(sql).walk())
    except SqlError:
        return []


def column_names(sql: str) -> list[str]:
    """Every name that the SQL may use for a column, those of structs included."""
    parts = [part for column in _find(sql, exp.Column) for part in column.iter_expressions()]
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, exp.Identifier)))


def table_names(sql: str) -> list[str]:
    """Those that it reads, and does not itself give to a query."""
    own = {one.alias.lower() for one in _find(sql, exp.CTE)}
    tables = _find(sql, exp.Table)
    return [one.name for one in tables if one.name.lower() not in own or one.find_ancestor(exp.CTE)]


def identifiers(sql: str) -> list[str]:
    return [one.name for one in _find(sql, exp.Identifier)]


def bare_columns(sql: str) -> list[str]:
    """The unqualified names that the SQL reads, and does not itself give to a column, table or element."""
    found = _find(sql, exp.Identifier)
    given = {one.name.lower() for one in found if not isinstance(one.parent, exp.Column)}
    columns = [one.parent for one in found if isinstance(one.parent, exp.Column) and not one.parent.table]
    return [one.name for one in columns if one.name.lower() not in given and not _may_be_unit(one)]


def _may_be_unit(column: exp.Column) -> bool:
    """As `day` is in `datediff(day, a, b)`."""
    call = column.parent
    return isinstance(call, exp.Anonymous) and len(call.expressions) == 3 and call.expressions[0] is column


def selects_all(sql: str) -> bool:
    """Whether the SQL reads columns without naming them as such."""
    stars = [star for star in _find(sql, exp.Star) if not isinstance(star.parent, exp.Anonymous)]
    joins = _find(sql, exp.Join)
    return bool(stars) or any(
        join.args.get("using") or join.args.get("method") == "NATURAL" for join in joins
    )


def is_query(sql: str) -> bool:
    return isinstance(parse(sql), exp.Query)


def compares_rows(sql: str) -> bool:
    return bool(_find(sql, exp.Window, exp.Select))
