"""Starting real servers on loopback."""

import contextlib
import os
import socket
import subprocess
import time

import pytest


def unavailable(reason):
    """Outside CI, a missing server skips its tests."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(command, port, **keys):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **keys) as server:
        try:
            wait_until(lambda: server.poll() is not None or _listens(port))
            assert server.poll() is None, f"{command} did not start"
            yield
        finally:
            server.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("what the test waits for did not happen")
