"""A plain loop over Faker makes the orders that `contenders/generating.py` describes."""

import datetime
from pathlib import Path

import faker

STATUSES = ["open", "paid", "refunded"]


def _orders(rows: int) -> list[dict]:
    fake, made = faker.Faker(), []
    first, last = datetime.date(2024, 1, 1), datetime.date(2025, 12, 31)
    for _ in range(rows):
        placed = fake.date_between_dates(first, last)
        row = {
            "order_id": fake.numerify("A-#########"),
            "customer_name": fake.name(),
            "email": fake.email(),
            "status": fake.random_element(STATUSES),
            "quantity": fake.random_int(1, 9),
            "price": fake.random_int(50, 50_000) / 100,
            "placed": placed,
            "shipped": placed + datetime.timedelta(days=fake.random_int(0, 30)),
        }
        made.append(row)
    return made


def prepare(folder: Path, rows: int):
    return lambda: {"good": len(_orders(rows)), "version": faker.VERSION}
