"""A real PostgreSQL on loopback, for tests and benchmarks."""

import atexit
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import psycopg

from testbed.support import free_port, program, wait_for


class Postgres:
    """It does not sync its disk, which only a crash of the machine would show."""

    def __init__(self):
        # Debian keeps the programs off the PATH, and they refuse to run as root.
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self._programs = debian[-1] if debian else Path(program("initdb")).parent
        self._folder, self.port = Path(tempfile.mkdtemp(prefix="knockon-postgres-")), free_port()
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(self._folder, "nobody")
            self._options["user"] = "nobody"
        make = [self._programs / "initdb", "--no-sync", "--auth=trust", "-U", "knockon", "-E", "UTF8", "data"]
        subprocess.run(make, check=True, **self._options)
        self.start()

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        self._process = subprocess.Popen([self._programs / "postgres", *options], **self._options)
        wait_for(self._answers)

    def stop(self, crash=False):
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait()

    def signal_all(self, number):
        main = psutil.Process(self._process.pid)
        for process in (main, *main.children()):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def new_database(self):
        """The URL of an empty one. It is a schema, which is far quicker to make."""
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self._url}?options=-csearch_path%3D{name}"

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    @property
    def _url(self):
        return f"postgresql://knockon@127.0.0.1:{self.port}/postgres"

    def _answers(self):
        assert self._process.poll() is None, "PostgreSQL did not start"
        with suppress(psycopg.OperationalError), psycopg.connect(self._url):
            return True


@cache
def shared_postgres():
    """One for all the tests of this process. A test that stops it must start it again."""
    postgres = Postgres()
    atexit.register(postgres.close)
    return postgres
