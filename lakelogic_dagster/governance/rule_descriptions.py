"""Rules in plain words. SQL that has no plain reading gets none, rather than a misleading one."""

from collections.abc import Collection, Sequence
from decimal import Decimal

from sqlglot import exp

from lakelogic_dagster.governance.sql_redaction import HIDDEN, discreet
from lakelogic_dagster.plan.rules.dataset_rules import FIGURES, PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.sql.binder import parser

_MOST_LISTED = 30
_COMPARISONS: dict[type, tuple[str, str]] = {
    exp.GTE: ("is at least", "is on or after"),
    exp.GT: ("is more than", "is after"),
    exp.LTE: ("is at most", "is on or before"),
    exp.LT: ("is less than", "is before"),
    exp.EQ: ("is", "is"),
    exp.NullSafeEQ: ("is", "is"),
    exp.NEQ: ("is not", "is not"),
    exp.NullSafeNEQ: ("is not", "is not"),
}
_BOUNDS = {">=": "at least", ">": "more than", "<=": "at most", "<": "less than"}
_ARITHMETIC: dict[type, str] = {exp.Add: "plus", exp.Sub: "minus", exp.Mul: "times", exp.Div: "divided by"}
_CALLS = {
    **dict.fromkeys(("length", "len", "char_length"), "the length of {}"),
    "lower": "{} in lower case",
    "upper": "{} in upper case",
    "abs": "the absolute value of {}",
    "year": "the year of {}",
    "sum": "the sum of {}",
    "avg": "the average of {}",
    "median": "the median of {}",
    "min": "the smallest {}",
    "max": "the largest {}",
    "count": "the number of values of {}",
}


class _NoPlainWords(Exception):
    pass


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def share(fraction: Decimal) -> str:
    return f"{(fraction * 100).normalize():f}%"


def rule_words(
    rule: PlannedRowRule | PlannedDatasetRule, personal: Collection[str], times: Collection[str]
) -> str | None:
    """What must be so, without a capital or a full stop. `times` are the fields that hold dates."""
    tree, reader = parser.parse(discreet(rule.sql, personal)), _Describer(times)
    try:
        return (
            reader.condition(tree) if isinstance(rule, PlannedRowRule) else _of_all_rows(rule, tree, reader)
        )
    except _NoPlainWords:
        return None


def allowed_values(sql: str) -> Collection[str] | None:
    """Those of `x IN (…)`, as a sentence has them."""
    tree = parser.parse(sql).unnest()
    if not isinstance(tree, exp.In) or not tree.expressions:
        return None
    try:
        values = dict.fromkeys(map(_Describer(()).value, tree.expressions))
    except _NoPlainWords:
        return None
    return None if HIDDEN in values else values


def _of_all_rows(rule: PlannedDatasetRule, tree: exp.Expr, reader: "_Describer") -> str:
    read = list(dict.fromkeys(one.name for one in tree.find_all(exp.Column, bfs=False)))
    if rule.path[-1] in ("unique", "primary_key"):
        group = tree.find(exp.Group)
        return (
            f"no two rows have the same {listed([one.name for one in group.expressions] if group else read)}"
        )
    if rule.anomaly and rule.measure in FIGURES:
        return f"{FIGURES[rule.measure]} in a load is {rule.expectation}"
    if rule.path[-1] == "null_ratio":
        return f"{read[0]} is missing in at most {share(rule.bounds[0][1])} of the rows"
    if isinstance(tree, exp.Select):
        clauses = {name for name, value in tree.args.items() if value}
        table = tree.args.get("from_")
        if clauses != {"expressions", "from_"} or not table or table.name.lower() != "source":
            raise _NoPlainWords
        tree = tree.expressions[0].unalias()
    if rule.anomaly:
        return f"{reader.value(tree)} is {rule.expectation}"
    if not rule.bounds:
        return reader.condition(tree)
    return f"{reader.value(tree)} is {listed([f'{_BOUNDS[sign]} {end:,f}' for sign, end in rule.bounds])}"


class _Describer:
    def __init__(self, times: Collection[str]) -> None:
        self._times = {name.lower() for name in times}

    def condition(self, tree: exp.Expr, *, negated: bool = False) -> str:
        tree, is_ = tree.unnest(), "is not" if negated else "is"
        match tree:
            case exp.Not():
                return self.condition(tree.this, negated=not negated)
            case exp.Connector() if not negated:
                return self._connected(tree)
            case exp.Is(expression=exp.Null()):
                return f"{self.value(tree.this)} {'has a value' if negated else 'is missing'}"
            case exp.Between() if not tree.args.get("symmetric"):
                ends = (self.value(tree.args[end]) for end in ("low", "high"))
                return f"{self.value(tree.this)} {is_} from {' to '.join(ends)}"
            case exp.In():
                return f"{self.value(tree.this)} {is_} {self._choices(tree)}"
            case exp.Like():
                return self._like(tree, negated != bool(tree.args.get("negate")))
            case exp.RegexpLike() | exp.Anonymous() if parts := _pattern_test(tree):
                return f"{self.value(parts[0])} {_matching(parts[1], negated)}"
            case exp.Column():
                return f"{tree.name} is {'false' if negated else 'true'}"
            case exp.LTE(expression=exp.CurrentTimestamp() | exp.CurrentDate()) if not negated:
                return f"{self.value(tree.this)} is not in the future"
            case exp.Binary() if type(tree) in _COMPARISONS and not negated:
                is_time = any(one.name.lower() in self._times for one in (tree.left, tree.right))
                return f"{self.value(tree.left)} {_COMPARISONS[type(tree)][is_time]} {self.value(tree.right)}"
        raise _NoPlainWords

    def _connected(self, tree: exp.Connector) -> str:
        parts = list(tree.flatten())
        if isinstance(tree, exp.Or) and len(parts) == 2 and (premise := _premise(parts[0])):
            return f"where {self.condition(premise)}: {self.condition(parts[1])}"
        said = [
            f"({self.condition(one)})" if isinstance(one, exp.Connector) else self.condition(one)
            for one in parts
        ]
        if isinstance(tree, exp.Or):
            return ", or ".join(said)
        subject = self.value(parts[0].this) + " is " if type(parts[0]) in _COMPARISONS else "\0"
        return " and ".join([said[0], *(one.removeprefix(subject) for one in said[1:])])

    def _choices(self, tree: exp.In) -> str:
        if query := tree.args.get("query"):
            select = query.unnest()
            if {name for name, value in select.args.items() if value} != {"expressions", "from_"}:
                raise _NoPlainWords
            return f"found as {self.value(select.expressions[0])} in {select.args['from_'].name}"
        values = [self.value(one) for one in tree.expressions]
        if not values:
            raise _NoPlainWords
        if len(values) > _MOST_LISTED or HIDDEN in values:
            return f"one of {len(values):,} listed values"
        return f"{'one of ' * (len(values) > 1)}{listed(values, 'or')}"

    def _like(self, tree: exp.Like, negated: bool) -> str:
        pattern, subject = tree.expression.name * tree.expression.is_string, self.value(tree.this)
        core = pattern.strip("%")
        shape = (pattern.startswith("%"), pattern.endswith("%"))
        verb = {(True, True): "contain", (False, True): "start with", (True, False): "end with"}.get(shape)
        if verb is None or not core or "%" in core or "_" in core:
            return f"{subject} {_matching(tree.expression, negated)}"
        first, _, rest = verb.partition(" ")
        return f"{subject} {f'does not {verb}' if negated else f'{first}s {rest}'.strip()} “{core}”"

    def value(self, tree: exp.Expr) -> str:
        tree = tree.unnest()
        match tree:
            case exp.Column():
                return (
                    ".".join(part.name for part in tree.parts if part.name.lower() != "source") or tree.name
                )
            case exp.Literal():
                return f"“{tree.name}”" if tree.is_string and tree.name != HIDDEN else tree.name
            case exp.Boolean():
                return str(tree.this).lower()
            case exp.Neg(this=exp.Literal()):
                return f"-{self.value(tree.this)}"
            case exp.Cast():
                is_constant = isinstance(tree.this, exp.Literal)
                if is_constant or tree.to.is_type("text", "varchar", "timestamp"):
                    return self.value(tree.this)
                if tree.to.is_type("date"):
                    return f"the day of {self.value(tree.this)}"
            case exp.CurrentDate() | exp.CurrentTimestamp():
                return "today" if isinstance(tree, exp.CurrentDate) else "now"
            case exp.Interval() if tree.unit:
                return f"{tree.name} {tree.unit.name.lower().removesuffix('s')}{'s' * (tree.name != '1')}"
            case exp.Anonymous(expressions=[exp.Star()]) if tree.name.lower() == "count":
                return "the number of rows"
            case exp.Anonymous(expressions=[only]) if tree.name.lower() in _CALLS:
                return _CALLS[tree.name.lower()].format(self.value(only))
            case exp.Binary() if type(tree) in _ARITHMETIC:
                sides = (tree.left.unnest(), tree.right.unnest())
                words = [f"({self.value(x)})" if type(x) in _ARITHMETIC else self.value(x) for x in sides]
                return f" {_ARITHMETIC[type(tree)]} ".join(words)
        raise _NoPlainWords


def _premise(tree: exp.Expr) -> exp.Expr | None:
    """The X of `X IS NOT TRUE OR …`, as a rule's `where` is written."""
    test = tree.this if isinstance(tree, exp.Not) else None
    return test.this if isinstance(test, exp.Is) and test.expression == exp.true() else None


def _pattern_test(tree: exp.Expr) -> Sequence[exp.Expr]:
    if isinstance(tree, exp.RegexpLike):
        return (tree.this, tree.expression)
    is_search = tree.name.lower() in ("regexp_matches", "regexp_like") and len(tree.expressions) == 2
    return tree.expressions if is_search else ()


def _matching(tree: exp.Expr, negated: bool) -> str:
    if not isinstance(tree, exp.Literal):
        raise _NoPlainWords
    pattern = "a hidden pattern" if tree.name == HIDDEN else f"the pattern “{tree.name}”"
    return f"{'does not match' if negated else 'matches'} {pattern}"
