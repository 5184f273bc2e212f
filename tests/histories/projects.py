"""The tables that a history can have, each with the events after which it must still equal a fresh run."""

from dataclasses import dataclass, field, replace

from support import contract_of

# `ref` names a record, and no two share an `at`. A half-written record can end within `amount`.
FIELDS = {
    "ref": "integer",
    "id": "integer",
    "region": "string",
    "status": "string",
    "op": "string",
    "at": "date",
    "amount": "integer",
}
TOTALS = {"region": "string", "total": "integer", "orders": "integer"}
PARTITIONS = ("2024-03-01", "2024-03-02")

ANY_TABLE = frozenset({"compact", "vacuum", "restore", "retry"})
OPERATIONS = frozenset({"undo", "apply", "erase"})
FILES = ANY_TABLE | OPERATIONS | {"new", "late", "grow", "half", "correct", "delete", "replay", "discard"}
# Copies and moves have a meaning only under `append`.
APPENDED = FILES | {"copy", "move"}
EVENTS = APPENDED | {"decide_copy"}

_POSITIVE = {"positive": "amount > 0"}
_NOT_VOID = {"filter": {"sql": "status <> 'void'"}}
_SUM = {
    "sql": "SELECT coalesce(region, 'none') AS region, sum(amount) AS total, count(*) AS orders "
    "FROM source GROUP BY 1"
}
_CHANGES = {"load_mode": "cdc", "cdc_op_field": "op", "cdc_delete_values": ["D"], "cdc_timestamp_field": "at"}
_PERIOD = ("effective_from", "effective_to", "is_current", "_version")


@dataclass(frozen=True)
class Table:
    name: str
    events: frozenset
    strategy: str = "append"
    key: str | None = None
    fields: dict = field(default_factory=lambda: FIELDS)
    rules: dict = field(default_factory=lambda: _POSITIVE)
    steps: tuple = ()
    source: dict = field(default_factory=dict)
    materialization: dict = field(default_factory=dict)
    format: str = "delta"
    # The table that it is made from, and the one that its foreign key points at.
    upstream: str | None = None
    parent: str | None = None
    # What its files hold: "rows", "changes" or "snapshots".
    holds: str = "rows"
    # Whether each file keeps one good record, as a gate would close without.
    needs_good_row: bool = False
    # The columns that the write adds, and those by which an SCD2 version is known again.
    generated: tuple = ()
    version: tuple = ()

    @property
    def partitions(self):
        return PARTITIONS if "partition" in self.source else (None,)

    @property
    def needs(self):
        return {self.upstream, self.parent} - {None}

    def contract(self):
        path = f"table:{self.upstream}" if self.upstream else f"${{LANDING}}/{self.name}"
        rewrites = {"on_rewrite": "replace"} if "correct" in self.events else {}
        keys = {
            "dataset": self.name,
            "source": {"path": path, **self.source, **rewrites},
            "materialization": {"strategy": self.strategy, "format": self.format, **self.materialization},
            "quarantine": {"format": self.format},
        }
        keys |= {"primary_key": [self.key]} if self.key else {}
        keys |= {"transformations": list(self.steps)} if self.steps else {}
        return contract_of(self.fields, self.rules, **keys)


def _latest_by(key):
    return {"deduplicate": {"by": [key], "sort_by": ["at"]}}


def _load_mode(chance):
    return {"load_mode": chance.choice(["incremental", "full"])}


def appended(chance):
    return [Table("appended", EVENTS)]


def deduplicated(chance):
    return [Table("deduplicated", APPENDED, steps=(_latest_by("id"), _NOT_VOID))]


def merged(chance):
    return [Table("merged", FILES, "merge", "id", source=_load_mode(chance))]


def changed(chance):
    table = Table("changed", FILES, "merge", "id", source=_CHANGES, holds="changes")
    soft = replace(table, materialization={"soft_delete_column": "is_deleted"}, generated=("is_deleted",))
    return [chance.choice([table, soft])]


def _history(name, events, **keys):
    materialization = {"scd2": {"track_columns": ["status"]}, **keys.pop("materialization", {})}
    return Table(name, events, "scd2", "id", materialization=materialization, generated=_PERIOD, **keys)


def versioned(chance):
    return [_history("versioned", FILES, source=_CHANGES, holds="changes", version=("id", "at", "status"))]


def snapshots(chance):
    # Nothing says whether the key of a discarded row is missing from its snapshot.
    table = _history(
        "snapshots",
        FILES - {"discard"},
        source=_load_mode(chance),
        materialization={"on_missing": "delete"},
        holds="snapshots",
        needs_good_row=True,
        version=("id", "effective_from", "ref", "status"),
    )
    return [table]


def family(chance):
    # A stored child stays good when its parent goes, so no parent does.
    parents = Table("parents", APPENDED - {"correct"} - OPERATIONS)
    region = {"type": "string", "foreign_key": {"contract": "parents", "column": "region"}}
    children = Table("children", APPENDED, fields={**FIELDS, "region": region}, parent="parents")
    return [parents, chance.choice([children, replace(children, events=FILES, strategy="merge", key="id")])]


def summed(chance):
    # An aggregate closes a gate when one of its files is gone.
    steps = ({"cast": {"columns": {"amount": "integer"}}}, _SUM)
    table = Table("summed", APPENDED - {"delete"}, fields=TOTALS, rules={}, steps=steps, needs_good_row=True)
    return [chance.choice([table, replace(table, events=FILES - {"delete"}, strategy="merge", key="region")])]


def daily(chance):
    partition = {"format": "%Y-%m-%d", "start_date": PARTITIONS[0]}
    return [Table("daily", APPENDED, source={"partition": partition, **_load_mode(chance)})]


def downstream_append(name, upstream, chance):
    return Table(name, ANY_TABLE, rules={"small": "amount < 20"}, source={"load_mode": "incremental"})


def downstream_latest(name, upstream, chance):
    key = chance.choice(["id", "region"])
    steps = (_latest_by(key), _NOT_VOID)
    return Table(name, ANY_TABLE, "merge", key, steps=steps, source={"load_mode": "incremental"})


def downstream_merge(name, upstream, chance):
    # A table's rows have no order that could pick the last of a key, so this key does not repeat.
    key = upstream.key if upstream.strategy == "merge" else "ref"
    return Table(name, ANY_TABLE, "merge", key, rules={"small": "amount < 20"}, source=_load_mode(chance))


def downstream_totals(name, upstream, chance):
    strategy, key = chance.choice([("overwrite", None), ("merge", "region"), ("append", None)])
    return Table(name, ANY_TABLE, strategy, key, TOTALS, {}, (_SUM,), _load_mode(chance))


FROM_FILES = (appended, deduplicated, merged, changed, versioned, snapshots, family, summed, daily)
FROM_TABLES = (downstream_append, downstream_latest, downstream_merge, downstream_totals)


def project(chance, most_tables):
    """Upstream first."""
    tables = chance.choice(FROM_FILES)(chance)
    for _ in range(chance.choice([0, 1, 1, 2])):
        if len(tables) < most_tables and (rows := [one for one in tables if one.fields is not TOTALS]):
            upstream, make = chance.choice(rows[-2:]), chance.choice(FROM_TABLES)
            table = make(f"{make.__name__}_{len(tables)}", upstream, chance)
            tables.append(replace(table, upstream=upstream.name))
    # With only some events in a history, each of them comes often, and `on_rewrite` is not always set.
    events = {"new", *(event for event in sorted(EVENTS) if chance.random() < 0.7)}
    return [_in_some_format(replace(table, events=table.events & events), chance) for table in tables]


def _in_some_format(table, chance):
    if "partition" in table.source or chance.random() > 0.12:
        return table
    return replace(
        table, format=chance.choice(["parquet", "csv", "duckdb"]), events=table.events - {"restore"}
    )
