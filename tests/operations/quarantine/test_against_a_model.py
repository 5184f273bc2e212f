"""Deliveries, reruns, crashes, contract changes, replays and discards in any order, against a simple model.

HYPOTHESIS_PROFILE=long runs it at greater length, and in the plain merge modes too.
"""

import contextlib
import itertools
import tempfile
from dataclasses import dataclass
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from support import table
from support.quarantine import Shop

from lakelogic_dagster.storage.tables.table import Table

# A quantity of 3 deletes its key.
CHANGES = {"path": "in", "load_mode": "cdc", "cdc_op_field": "qty", "cdc_delete_values": "3"}
MODES = {
    "append": {},
    "overwrite": {"materialization": {"strategy": "overwrite"}},
    "merge": {"primary_key": ["id"]},
    "merged changes": {"primary_key": ["id"], "source": CHANGES},
    "history of changes": {"primary_key": ["id"], "source": CHANGES, "materialization": {"strategy": "scd2"}},
}
QUANTITIES = st.sampled_from(["-2", "x", "1", "-1", "3"])
RECORDS = st.lists(st.tuples(st.integers(1, 3), QUANTITIES), min_size=1, max_size=4)
# The process dies just before its first commit, just after that, just before its second, and so on.
CRASHES = st.sampled_from([None, None, None, None, 0, 1, 2, 3, 4])
PICKS = st.lists(st.tuples(st.integers(0, 20), st.none() | QUANTITIES), min_size=1, max_size=3)


@dataclass(frozen=True)
class Record:
    serial: int
    key: int
    qty: str


@dataclass(frozen=True)
class Entry:
    record: Record
    # When it was read: the run, the file and the place there.
    order: tuple
    version: tuple
    is_published: bool


class Model:
    def __init__(self, mode):
        self.overwrites, self.merges = mode == "overwrite", "primary_key" in MODES[mode]
        self.deleting = 3 if "changes" in mode else None
        self.rereads = mode in ("overwrite", "merge")
        self.files, self.least, self.runs = {}, 0, 0
        self.rows, self.active, self.corrected, self.discarded = {}, {}, {}, set()
        self.taken, self.versions = set(), set()

    def qty(self, record):
        """None if the record fails."""
        text = self.corrected.get(record.serial, record.qty)
        return int(text) if text != "x" and int(text) >= self.least else None

    def publish(self, record, order):
        slot = record.key if self.merges else record.serial
        assert self.merges or slot not in self.rows, "the model itself would double a row"
        self.rows[slot] = max(
            self.rows.get(slot, ((),)), (order, record.serial, record.key, self.qty(record))
        )

    def run(self, *, publishes=True, refresh=False):
        self.runs += 1
        if refresh:
            self.rows, self.active, self.taken, self.versions = {}, {}, set(), set()
        batch = {
            record.serial: Entry(record, (self.runs, name, at), tuple(records), publishes)
            for name, records in self.files.items()
            for at, record in enumerate(records)
            if (self.rereads or record not in self.taken) and record.serial not in self.discarded
        }
        self.active = {
            serial: entry
            for serial, entry in self.active.items()
            if not self.overwrites and serial not in batch and entry.version in self.versions
        }
        self.active |= {serial: entry for serial, entry in batch.items() if self.qty(entry.record) is None}
        if publishes:
            self.rows = {} if self.overwrites else self.rows
            for entry in (entry for serial, entry in batch.items() if serial not in self.active):
                self.publish(entry.record, entry.order)
            self.versions.update(map(tuple, self.files.values()))
            self.taken.update(*self.files.values())

    def replay(self, serials):
        for entry in [self.active[serial] for serial in serials]:
            if entry.is_published and self.qty(entry.record) is not None:
                self.publish(entry.record, entry.order)
                del self.active[entry.record.serial]


class Killed(BaseException):
    pass


def landed_before_a_crash(at, work):
    """The commits that the work made, each as its table and its transactions; None if it ended unharmed."""
    landed, steps, commit = [], itertools.count(), Table.commit

    def dying(self, *args, **keys):
        if next(steps) == at:
            raise Killed
        added = commit(self, *args, **keys)
        kinds = {name.partition(".")[2] for name in keys.get("transactions") or ()}
        landed.append(("quarantine" if str(self.path).endswith("_quarantine") else "good", kinds))
        if next(steps) == at:
            raise Killed
        return added

    with mock.patch.object(Table, "commit", dying), contextlib.suppress(Killed):
        work()
        return None
    return landed


class Pipeline(RuleBasedStateMachine):
    def __init__(self, mode):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(contextlib.chdir(self.stack.enter_context(tempfile.TemporaryDirectory())))
        self.model, self.serials = Model(mode), itertools.count()
        self.shop = Shop(header="id,qty,serial", fields={"serial": "integer"}, **MODES[mode])

    @initialize(records=RECORDS)
    def start(self, records):
        # One row that always passes, so that no gate closes.
        self.write("0", [Record(next(self.serials), 0, "9")])
        self.deliver("b", "new", records, 0, then_runs=True)

    def write(self, name, records):
        self.model.files[name] = records
        self.shop.deliver(name, *(f"{one.key},{one.qty},{one.serial}" for one in records))

    @rule(
        name=st.sampled_from("abc"),
        how=st.sampled_from(["grown", "rewritten"]),
        records=RECORDS,
        kept=st.integers(0, 3),
        then_runs=st.booleans(),
    )
    def deliver(self, name, how, records, kept, then_runs):
        """A name that is not there yet is a new file, and a late one if it sorts first."""
        old, new = self.model.files.get(name, []), [Record(next(self.serials), *one) for one in records]
        self.write(name, old + new if how == "grown" else new + old[: kept * self.model.overwrites])
        if then_runs:
            self.run(None)

    @rule(crash=CRASHES)
    def run(self, crash):
        landed = landed_before_a_crash(crash, self.shop.run)
        if landed is None or landed:
            self.model.run(publishes=landed is None or landed[-1][0] == "good")

    @rule()
    def refresh(self):
        self.shop.run(full_refresh=True)
        self.model.run(refresh=True)

    @rule(least=st.sampled_from([-2, -1, 0, 2]))
    def change_contract(self, least):
        self.model.least = least
        self.shop.with_least(least)

    def picked(self, picks):
        serials = sorted(self.model.active)
        return {serials[at % len(serials)]: qty for at, qty in picks} if serials else {}

    @rule(picks=st.none() | PICKS, crash=CRASHES)
    def replay(self, picks, crash):
        chosen = self.picked(picks) if picks else dict.fromkeys(self.model.active)
        cells = {self.ids[serial]: {"qty": qty} if qty else {} for serial, qty in chosen.items()}
        landed = landed_before_a_crash(crash, lambda: self.shop.quarantine.replay(cells if picks else None))
        kinds = [kinds for _, kinds in landed or ()]
        if landed is None or any("decided" in one for one in kinds):
            self.model.corrected |= {serial: qty for serial, qty in chosen.items() if qty}
            # With no row to publish, the one commit to the quarantine is all there is to it.
            if landed is None or {"replayed"} in kinds or not self.was_left_half_done():
                self.model.replay(chosen)

    def was_left_half_done(self):
        rows = table("sample_quarantine")
        return any(row["quarantine_state"] == "active" and row["_lakelogic_resolved_at"] for row in rows)

    @rule(picks=PICKS, crash=CRASHES)
    def discard(self, picks, crash):
        ids = [self.ids[serial] for serial in self.picked(picks)]
        landed = landed_before_a_crash(crash, lambda: self.shop.quarantine.discard("noise", row_ids=ids))
        if landed is None or any("decided" in kinds for _, kinds in landed):
            for serial in self.picked(picks):
                self.model.discarded.add(serial)
                del self.model.active[serial]

    @invariant()
    def tables_are_as_the_model_has_them(self):
        rows = sorted(
            (row["serial"], row["id"], row["qty"]) for row in table() if row.get("is_current", True)
        )
        assert rows == sorted(row[1:] for row in self.model.rows.values() if row[3] != self.model.deleting)
        entries = self.shop.quarantine.list(state="all")

        def serials(state):
            return sorted(int(one["record"]["serial"]) for one in entries if one["state"] == state)

        assert serials("active") == sorted(self.model.active)
        assert serials("discarded") == sorted(self.model.discarded)
        self.ids = {
            int(one["record"]["serial"]): one["row_id"] for one in entries if one["state"] == "active"
        }

    def teardown(self):
        self.stack.close()


IS_LONG = settings().max_examples >= 100


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES if IS_LONG else ["append", "overwrite", "history of changes"])
def test_nothing_is_lost_or_doubled(mode):
    length = settings(max_examples=10 if IS_LONG else 2, stateful_step_count=30 if IS_LONG else 10)
    run_state_machine_as_test(lambda: Pipeline(mode), settings=length)
