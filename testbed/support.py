"""What tests of several packages share."""

import gc
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from knockon.cli import main

ROOT = Path(__file__).parent.parent
TEST_DATA = Path(os.environ.get("KNOCKON_TEST_DATA", ROOT.parent / "shared" / "data"))
KNOCKON = [sys.executable, "-m", "knockon"]


def outside_data(relative):
    path = TEST_DATA / relative
    if not path.exists():
        pytest.skip(f"{relative} is not under KNOCKON_TEST_DATA")
    return path


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        pytest.skip(f"{name} is not installed")
    return path


def run_knockon(*args, status=0, **options):
    """Run a command as a user would, and check its exit status."""
    result = subprocess.run([*KNOCKON, *map(str, args)], capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    return result


def call_knockon(*args, status=0, input=None):
    """`run_knockon` in this process, which is far quicker. What the command logs goes to `caplog`."""
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        result = CliRunner().invoke(main, list(map(str, args)), input, catch_exceptions=False)
    finally:  # Commands take the process for their own.
        gc.enable()
        if signal.getsignal(signal.SIGTERM) != on_sigterm:
            signal.signal(signal.SIGTERM, on_sigterm)
    assert result.exit_code == status, result.output
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return value
