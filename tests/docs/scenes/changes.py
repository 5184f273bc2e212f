import shutil
import subprocess
from pathlib import Path

from support import ROOT


def before(block, monkeypatch):
    if "lakelogic diff" in block:
        commit_older_versions()
    elif "consumes:" in block:
        shutil.rmtree("contracts")
        shutil.copytree(ROOT / "contracts", "contracts")
    elif "--lake" in block:
        Path("lake").mkdir()


def commit_older_versions():
    for name in ("old.yaml", "new.yaml", "contracts/orders.yaml"):
        shutil.copy("orders.yaml", name)
    shutil.copytree("contracts", "pipelines/old")
    person = ("-c", "user.name=Data", "-c", "user.email=data@example.com", "-c", "commit.gpgsign=false")
    for words in ("init -b main", "add .", "commit -m Contracts", "tag v1.4"):
        subprocess.run(["git", *person, *words.split()], check=True, capture_output=True)
    subprocess.run(["git", "update-ref", "refs/remotes/origin/main", "HEAD"], check=True)
