"""What the benchmark asks of its orders. Peers import this, so it needs no library."""

from typing import Any

STATUSES = ["placed", "paid", "shipped", "delivered", "returned"]
ORDER_ID = "^ORD-[0-9]{8}$"


def contract(copies: int = 1, *, lists: bool = False, in_tokyo: bool = False, **keys: Any) -> dict[str, Any]:
    """With `copies`, for that many of each column, and with eight more rules for each copy.

    With `lists`, the nested orders' list of texts is cast to dates. With `in_tokyo`, times are local.
    """
    fields, rules = [], []
    for copy in range(copies):
        n = str(copy or "")
        fields += [
            {"name": f"order_id{n}", "type": "string", "required": True},
            {"name": f"email{n}", "type": "string"},
            {"name": f"status{n}", "type": "string", "required": True},
            {"name": f"country{n}", "type": "string"},
            {"name": f"product{n}", "type": "string"},
            {"name": f"customer_id{n}", "type": "integer", "required": True},
            {"name": f"quantity{n}", "type": "integer"},
            {"name": f"amount{n}", "type": "float", "required": True},
            {"name": f"ordered_on{n}", "type": "date", "required": True},
            {"name": f"shipped_at{n}", "type": "timestamp"},
        ]
        rules += [
            {"regex_match": {"field": f"order_id{n}", "pattern": ORDER_ID}},
            {"name": f"email_has_at{n}", "sql": f"email{n} LIKE '%@%'"},
            {"range": {"field": f"quantity{n}", "min": 1, "max": 100}},
            {"range": {"field": f"amount{n}", "min": 0, "max": 10_000}},
            {"accepted_values": {"field": f"status{n}", "values": STATUSES}},
            {"name": f"country_length{n}", "sql": f"length(country{n}) = 2"},
            {"name": f"shipped_after_order{n}", "sql": f"shipped_at{n} >= ordered_on{n}"},
        ]
        more = [
            f"product{n} LIKE 'item %'",
            f"length(product{n}) < 40",
            f"customer_id{n} > 0",
            f"email{n} LIKE '%.com'",
            f"ordered_on{n} >= DATE '2020-01-01'",
            f"quantity{n} * amount{n} < 1e7",
            f"country{n} <> 'XX'",
            f"shipped_at{n} < TIMESTAMP '2100-01-01'",
        ]
        rules += [{"name": f"more{n}_{at}", "sql": sql} for at, sql in enumerate(more) if copies > 1]
    fields += [{"name": "due_on", "type": "array<date>"}] * lists
    keys |= {"source": {"options": {"timezone": "Asia/Tokyo"}}} if in_tokyo else {}
    return {
        "version": "1.0.0",
        "dataset": "orders",
        "model": {"fields": fields},
        "quality": {"row_rules": rules},
        **keys,
    }
