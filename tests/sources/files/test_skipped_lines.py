import pytest
from support import contract_of, published, quarantined, write

from lakelogic_dagster import DataProcessor, SourceError

PARTS = {"sku": "string", "name": "string"}


@pytest.mark.parametrize("copies", [1, 20_000])
@pytest.mark.parametrize("repeat", ["sku,name", "\ufeffsku,name", '\ufeff"sku","name"', "SKU, Name,"])
def test_a_repeated_header_is_no_record(read, repeat, copies):
    outcome = read("sku,name\n" + "A,x\n" * copies + f"{repeat}\r\nsku,y\n", PARTS)
    assert (outcome.of("sku"), outcome.bad) == (["A"] * copies + ["sku"], [])
    assert outcome.skipped == {"repeated_headers": 1}


@pytest.mark.parametrize("copies", [1, 20_000])
def test_a_header_in_another_order_does_not_swap_the_cells_below_it(read, copies):
    with pytest.raises(SourceError, match="another order"):
        read("sku,name\n" + "A,x\n" * copies + '"Name",sku\ny,B\n', PARTS)


def test_what_only_resembles_the_header_is_a_record(read):
    assert read('sku,name\nA,"x\nsku,name\n"\n', PARTS).of("name") == ["x\nsku,name\n"]
    assert read("sku\nSku\nsku\nskus\n", PARTS).of("sku") == ["Sku", "skus"]
    assert read("A,x\n\ufeffA,x\n", PARTS, has_header=False).of("sku") == ["A", "A"]


@pytest.mark.parametrize("copies", [1, 20_000])
def test_titles_comments_and_footers_are_counted(read, copies):
    top = "# made today\n\nParts\n# by us\n# for you\nsku,name\n"
    content = top + "A,x\n" * copies + '#B,y\nTotal,1\n# end\n\n"Note:\nnone"\n,\n'
    outcome = read(content, PARTS, comment_prefix="#", skip_footer=2)
    assert (outcome.of("sku"), outcome.bad) == (["A"] * copies, [])
    assert outcome.skipped == {"titles": 1, "comments": 5, "footers": 2}
    assert "1 title line skipped, 5 comment lines skipped, 2 footer lines skipped" in outcome.trace


@pytest.mark.parametrize(
    ("content", "options", "skipped"),
    [
        ("# a\n# b\n", {}, {"comments": 2}),
        ("a\n\nsku,name\n", {"skip_rows": 2}, {"titles": 1}),
        ("sep=;\nsku;name\nTotal;0\n", {"skip_footer": 3}, {"footers": 1}),
        ("a,b\n# c\n", {"skip_rows": 1, "has_header": False}, {"titles": 1, "comments": 1}),
    ],
)
def test_and_so_they_are_in_a_file_without_records(read, content, options, skipped):
    outcome = read(content, PARTS, comment_prefix="#", **options)
    assert (outcome.good, outcome.bad, outcome.skipped) == ([], [], skipped)


def test_a_footer_decides_no_number_style(read):
    assert read("a;b\n1,5;x\n2.5;y\n", {"a": "double"}, skip_footer=1).of("a") == [1.5]


def test_a_row_that_was_last_when_its_file_was_read_is_loaded_once_the_file_has_grown():
    contract = contract_of(PARTS, source={"path": "in.csv", "options": {"skip_footer": 1}})
    content = "sku,name\n"
    for part in ("A,x\nB,y\n", "C,z\nD", ",w\nTotal,4\n"):
        write("in.csv", content := content + part)
        result = DataProcessor(contract).run_source(materialize=True)
    assert (published("sku"), quarantined("sku")) == (["A", "B", "C", "D"], [])
    assert "1 footer line skipped" in result.summary()
