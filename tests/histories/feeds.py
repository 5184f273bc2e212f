"""One table's landing folder, and what a fresh run must be given to equal the table.

Each event returns what it did, or None where its outcome would not be defined.
"""

import datetime
import itertools
from dataclasses import dataclass

from histories.projects import FIELDS
from support import write

GOOD_AMOUNTS = ["2", "5", "13", "21", "34"]
BAD_AMOUNTS = ["-1", "-15", "lots"]
_IDS = ["1", "2", "3", "4", "5"]


@dataclass(frozen=True)
class File:
    records: tuple
    # How many characters of the last record are still to be written.
    missing: int = 0

    def text(self, line_end="\n"):
        text = line_end.join([",".join(FIELDS), *map(_line, self.records)])
        return text[: -self.missing] if self.missing else text + line_end

    @property
    def refs(self):
        return {record["ref"] for record in self.records}


def _line(record):
    return ",".join(record[name] for name in FIELDS)


class Feed:
    def __init__(self, table, landing, chance):
        self._table, self._folder, self._chance = table, landing / table.name, chance
        self._refs, self._names = itertools.count(1), itertools.count(1)
        self._days = iter(chance.sample(range(3000), 500))
        self._files, self._deleted = {}, {}
        # The files as the last whole run found them. What a killed run has loaded is not known.
        self.loaded = {}
        # Moved since then. One that also changed could not be told from a new file.
        self._moving = set()
        # Each copy's original, and what became of the duplicate rows. Neither file changes again.
        self._copies, self._fates = {}, {}
        # By `ref`.
        self._amounts, self._discarded = {}, set()
        # The names of the files that were undone, and the ids that were erased.
        self._undone, self._erased = set(), set()

    def note_run(self):
        self.loaded, self._moving = self._files | self._deleted, set()

    def can_reload_since(self, loaded):
        """Whether the landing folder has all that a restore to the run which left `loaded` takes back."""
        if any(loaded.get(name) != file for name, file in self._deleted.items()):
            return False
        # A replay, and a copy that took its original's place, come again only with their files.
        if self._deleted and (self._amounts or self._copies):
            return False
        is_moved = any(name not in self._files | self._deleted for name in loaded)
        # Loaded again, a copy could pass for the original, or for a move.
        is_settled = [
            copy for copy, first in self._copies.items() if copy in self._fates or first in self._deleted
        ]
        return not is_moved and all(self._is_pair_in(loaded, copy) for copy in is_settled)

    def write_in_force(self, landing):
        """The deliveries in force, with the corrections written in and the discarded records left out."""
        (landing / self._table.name).mkdir(parents=True)
        for name, file in (self._files | self._deleted).items():
            if (fate := self._fates.get(name)) != "discarded":
                records = [self._corrected(one) for one in file.records if one["ref"] not in self._discarded]
                records, missing = self._without_erased(records, file.missing)
                # With other bytes, it is no copy.
                line_end = "\r\n" if fate == "released" else "\n"
                write(landing / self._table.name / name, File(tuple(records), missing).text(line_end))

    def _without_erased(self, records, missing):
        """A half-written record is known as someone's once it has come as far as its id."""
        last = records[-1] if missing else None
        is_untold = (
            last
            and _line(last)[:-missing].count(",") < 2
            and not _line(last)[:-missing].endswith(f",{last['id']}")
        )
        kept = [one for one in records if one["id"] not in self._erased or (one is last and is_untold)]
        return kept, missing if kept and kept[-1] is last else 0

    def to_undo(self):
        """Another loaded file stays, as a table without any is not what a fresh run gives."""
        files = self._files | self._deleted
        loaded = [name for name, file in files.items() if self.loaded.get(name) == file]
        twins = {*self._copies, *self._copies.values(), *self._moving}
        return (
            self._any([name for name in loaded if name not in twins and files[name].records])
            if len(loaded) > 1
            else None
        )

    def note_undo(self, name):
        """The file stays in the landing folder."""
        self._undone.add(name)
        for files in (self._files, self._deleted, self.loaded):
            files.pop(name, None)

    def to_erase(self):
        return None if self._copies or self._table.needs_good_row else self._chance.choice(_IDS)

    def note_erasure(self, key):
        self._erased.add(key)

    def new(self):
        return self._put(self._name(is_late=False), File(self._first_records()))

    def late(self):
        return self._put(self._name(is_late=True), File(self._first_records()))

    def grow(self):
        """This also completes a half-written record."""
        if not (name := self._any(self._changeable(), prefer=lambda name: self._files[name].missing)):
            return None
        file = self._files[name]
        added = self._chance.randint(0 if file.missing else 1, 2)
        return self._put(name, File(self._extended(file.records, added)))

    def half(self):
        name = self._any(self._changeable()) if self._chance.random() < 0.5 else None
        before = self._files[name].records if name else self._first_records()
        if (records := self._extended(before, 1)) == before:
            return None
        missing = self._chance.choice([1, self._chance.randrange(1, len(_line(records[-1])))])
        return self._put(name or self._name(is_late=False), File(records, missing))

    def correct(self):
        if not (name := self._any(self._changeable())):
            return None
        kept = int(self._table.needs_good_row)
        head, rest = self._files[name].records[:kept], list(self._files[name].records[kept:])
        if rest:
            wrong = rest.pop(at := self._chance.randrange(len(rest)))
            if self._chance.random() < 0.6:
                rest.insert(at, {**self._record(wrong["id"]), "at": wrong["at"]})
        if self._chance.random() < 0.3:
            self._chance.shuffle(rest)
        return self._put(name, File(self._extended((*head, *rest), self._chance.choice([0, 0, 1]))))

    def copy(self):
        if self._erased:
            return None
        decided = self._discarded | set(self._amounts)
        if not (name := self._any([one for one in self._whole() if not self._files[one].refs & decided])):
            return None
        self._copies[copy := self._name_beside(name)] = name
        self._put(copy, self._files[name])
        return f"{name} to {copy}"

    def move(self):
        if not (name := self._any([one for one in self._whole() if self._is_loaded(one)])):
            return None
        self._files[moved := self._name_beside(name)] = self._files.pop(name)
        self._moving.add(moved)
        (self._folder / name).rename(self._folder / moved)
        return f"{name} to {moved}"

    def delete(self):
        # Without its original, a copy that is still to be loaded would be a move.
        waiting = {first for copy, first in self._copies.items() if not self._is_pair_in(self.loaded, copy)}
        if not (
            name := self._any([one for one in self._files if self._is_loaded(one) and one not in waiting])
        ):
            return None
        self._deleted[name] = self._files.pop(name)
        (self._folder / name).unlink()
        return name

    def is_open_to_decision(self, cells):
        """Whether these are the cells of a whole record in force that is in one file only."""
        twins = {*self._copies, *self._copies.values()}
        files = (file for name, file in (self._files | self._deleted).items() if name not in twins)
        whole = (one for file in files for one in (file.records[:-1] if file.missing else file.records))
        return isinstance(cells, dict) and any(
            self._corrected(record) == {name: cells.get(name) or "" for name in FIELDS} for record in whole
        )

    def note_correction(self, ref, amount):
        self._amounts[ref] = amount

    def note_discard(self, ref):
        self._discarded.add(ref)

    def undecided_copy(self):
        """A loaded one's name and refs, if there is any."""
        copies = [
            one for one in self._copies if one not in self._fates and self._is_pair_in(self.loaded, one)
        ]
        return (copy, self.loaded[copy].refs) if (copy := self._any(copies)) else None

    def note_fate(self, copy, fate):
        self._fates[copy] = fate

    def _is_pair_in(self, loaded, copy):
        return copy in loaded and loaded[copy] == loaded.get(self._copies[copy])

    def _is_loaded(self, name):
        return self.loaded.get(name) == self._files[name]

    def _changeable(self):
        fixed = {*self._copies, *self._copies.values(), *self._moving}
        return [name for name in self._files if name not in fixed]

    def _whole(self):
        return [
            one for one in self._changeable() if self._files[one].records and not self._files[one].missing
        ]

    def _any(self, names, prefer=None):
        names = list(filter(prefer, names)) or names
        return self._chance.choice(names) if names else None

    def _corrected(self, record):
        return {**record, "amount": self._amounts.get(record["ref"], record["amount"])}

    def _put(self, name, file):
        if self._files.get(name) == file:
            return None
        self._files[name] = file
        write(self._folder / name, file.text())
        return f"{name}: {file.text().partition(chr(10))[2]!r}"

    def _name(self, is_late):
        number = next(self._names)
        if self._table.holds == "snapshots":
            # Late ones are on odd days, so that they can fall between two others.
            days = 2 * number if not is_late else self._chance.randrange(-9, 2 * number, 2)
            name = f"{datetime.date(2024, 3, 1) + datetime.timedelta(days)}.csv"
            return self._name(is_late) if name in {*self._files, *self._deleted, *self._undone} else name
        name = f"m{self._chance.randrange(number) if is_late else number:03}-{number}.csv"
        partition = self._chance.choice(self._table.partitions)
        return f"{partition}/{name}" if partition else name

    def _name_beside(self, name):
        folder, slash, _ = name.rpartition("/")
        return f"{folder}{slash}{self._chance.choice('az')}{next(self._names)}.csv"

    def _first_records(self):
        good = {**self._record(self._chance.choice(_IDS)), "amount": GOOD_AMOUNTS[0]}
        return self._extended((good,) if self._table.needs_good_row else (), self._chance.randint(1, 4))

    def _extended(self, records, count):
        for _ in range(count):
            taken = {one["id"] for one in records} if self._table.holds == "snapshots" else ()
            if key := self._any([one for one in _IDS if one not in taken]):
                records = (*records, self._record(key))
        return records

    def _record(self, key):
        pick = self._chance.choice
        at = datetime.date(2010, 1, 1) + datetime.timedelta(next(self._days))
        record = {**dict.fromkeys(FIELDS, ""), "ref": str(next(self._refs)), "id": key, "at": str(at)}
        if self._table.holds == "changes" and self._chance.random() < 0.25:
            return {**record, "op": "D"}
        return record | {
            "region": pick(["north", "south", "east", "west"]),
            "status": pick(["paid", "paid", "open", "void"]),
            "op": "U",
            "amount": pick(BAD_AMOUNTS if self._chance.random() < 0.35 else GOOD_AMOUNTS),
        }
