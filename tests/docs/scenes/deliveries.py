from support import published


def before(block, monkeypatch):
    if "--full-refresh" in block:
        assert published("amount", "payments") == [50, 70]


def after(names):
    assert published("amount", "payments") == [50]
