from support import published, write


def before(block, monkeypatch):
    for day in (2, 4, 9):
        write(f"landing/events/2024/03/{day:02}/a.csv", f"day,happened_at\n{day},2024-03-{day:02} 10:00\n")


def after(names):
    assert published("day", "events") == ["2", "4"]
