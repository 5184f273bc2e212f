from support import contract_of

FIELDS = {"id": {"type": "integer", "min": 1}, "region": "string"}


def test_a_refresh_gives_a_table_in_a_store_other_partitions(store):
    for how, region in (
        ({"partition_by": "region"}, "n/e x%"),
        ({}, None),
        ({"partition_by": "region"}, "s"),
    ):
        processor = store.processor(contract_of(FIELDS, materialization=how))
        processor.run([{"id": 1, "region": region}], materialize=True, full_refresh=True)
        processor.run([{"id": 2, "region": region}, {"id": -2, "region": region}], materialize=True)
        assert store.ids() == ([1, 2], [-2])
