"""Where a large CSV column has one spelling throughout, it is read without a second look at each cell."""

import datetime

import pytest

from lakelogic_dagster.sources.records.raw_files import BLOCK_BYTES

FIELDS = {"id": "integer", "price": "double", "count": "double", "day": "date", "at": "timestamp"}
EUROPEAN = ["1;12,5;3;13.01.2024;14.01.2024 10:00:01", "2;-7;4;02.03.2024;02.03.2024", "3;;;;"]
AMERICAN = ["1;12.5;3;01/13/2024;01-14-2024 10:00:01", "2;-7;4;03/02/2024;03-02-2024", "3;;;;"]
WITH_TIMES = ["1;12,5;3;13.01.2024;01/14/2024 10:00:01", "3;;;;"]
UNDECIDED = ["1;1,234;3;02.03.2024;02.03.2024"]
CELLS = "lakelogic_dagster.sources.cells"


def csv(lines, *last):
    """Of more than one block."""
    filler = "x" * 5_000
    records = [*lines * (900 // len(lines)), *last]
    return f"{';'.join(FIELDS)};filler\n" + "".join(f"{line};{filler}\n" for line in records)


@pytest.mark.parametrize("lines", [EUROPEAN, AMERICAN])
def test_the_values_are_found_from_the_first_block(read, monkeypatch, lines):
    looks = []
    monkeypatch.setattr(f"{CELLS}.epochs.has_one", looks.append)
    found = read(csv(lines), FIELDS)
    assert [[row[name] for name in FIELDS] for row in found.good[-3:]] == [
        [1, 12.5, 3, datetime.date(2024, 1, 13), datetime.datetime(2024, 1, 14, 10, 0, 1)],
        [2, -7, 4, datetime.date(2024, 3, 2), datetime.datetime(2024, 3, 2)],
        [3, None, None, None, None],
    ]
    assert (len(found.good), len(looks)) == (900, 2)


@pytest.mark.parametrize(
    ("lines", "last", "options"),
    [
        (EUROPEAN, "4;1;3,5;31.02.2024;", {}),
        (EUROPEAN, "4;12.5;3;;", {}),
        (EUROPEAN, "4;1;3.5;;", {}),
        (EUROPEAN, "4;1.234,5 €;3;;", {}),
        (EUROPEAN, "1.000;1;3;;", {}),
        (EUROPEAN, "4;1;3;01.13.2024;1700000000", {}),
        (EUROPEAN, "4;1;3;2024-01-13; 1.1.2024 9:00", {}),
        (EUROPEAN, "4;too;many;cells;;;", {}),
        (WITH_TIMES, "4;1;3;31.02.2024;02/30/2024 10:00:01", {}),
        (WITH_TIMES, f"4;{'9' * 400},5;3;13.01.0024;01/14/0000 10:00:01", {}),
        (WITH_TIMES, f"4;{'9' * 400},5;3;;", {}),
        (WITH_TIMES, "4;1;3;13.01.2024 00:00:00;01/14/2024", {}),
        (WITH_TIMES, "4;1;3;;", {"timezone": "Asia/Tokyo"}),
        (AMERICAN, "4;1,5;3;;", {}),
        (UNDECIDED, "4;1;3;;", {}),
        (UNDECIDED, "4;1,5;3;13.01.2024;13.01.2024", {}),
        (UNDECIDED, "4;1;3;01.13.2024;01.13.2024", {}),
        (UNDECIDED, "4;1;3;;", {"decimal_comma": False, "date_formats": ["MM.dd.yyyy"]}),
        (UNDECIDED, "4;1;3;;", {"decimal_comma": True}),
        (EUROPEAN, "4;1;3;;", {"null_values": ["12,5", "13.01.2024"], "timezone": "Asia/Tokyo"}),
    ],
)
def test_a_last_record_has_the_effect_that_it_has_on_any_file(read, monkeypatch, lines, last, options):
    def outcome():
        found = read(csv(lines, last), FIELDS, **options)
        return found.good, found.reasons, found.quarantined("raw"), found.trace

    proved = outcome()
    monkeypatch.setattr(f"{CELLS}.typed_cells.spellings_of", lambda *args: ())
    assert proved == outcome()


def test_a_decimal_comma_without_quotes_is_a_delimiter(read):
    found = read("price,filler\n" + f'"1,5",{"x" * 5_000}\n' * 900 + "2,5,x\n", {"price": "double"})
    assert (set(found.of("price")), [one[:16] for one in found.reasons]) == ({1.5}, ["Malformed record"])


def test_blocks_that_were_checked_ahead_of_the_first_are_checked_for_its_spelling(read):
    # The first block ends within this cell, and so reads on before its own cells are seen.
    filler = f";{'x' * 4_000}\n"
    start = "price;note\n12,5;x\n" + filler * (BLOCK_BYTES // len(filler) - 1)
    found = read(start + ';"' + "line\n" * 2_000 + '"\n' + filler * 1_500 + "1.234;x\n", {"price": "double"})
    assert [one for one in found.of("price") if one] == [12.5, 1234]
