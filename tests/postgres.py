"""A private PostgreSQL server for tests and benchmarks.

`from tests.postgres import postgres, postgres_url` gives a test module the fixtures.
"""

import atexit
import functools
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import require

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]), default=None)
PASSWORD = "s3cret-of-the-test-server"


class PostgresServer:
    """Listens on a free loopback port from when it is made until `close`."""

    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="pycodemode-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.getuid() == 0 else {}
        self._numbers = itertools.count()
        self._process = None
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in self._folder, self._folder / "password":
                shutil.chown(path, "postgres")
        options = [
            "-D",
            "data",
            "-U",
            "tester",
            "--pwfile=password",
            "-A",
            "password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run([PROGRAMS, *options], cwd=self._folder, check=True, capture_output=True, **self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def execute(self, statement, url=None):
        """Run SQL, and give its rows if it has any."""
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        import psycopg

        command = [PROGRAMS.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._user)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self.execute("SELECT 1")
                return
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")

    def stop(self, *, crash=True):
        """Drop every connection. After a crash, the next start recovers from the write-ahead log."""
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait(60)

    @contextmanager
    def outage(self, *, crash=False):
        self.stop(crash=crash)
        try:
            yield
        finally:
            self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)


@functools.cache
def shared_server():
    """One server for this process, however many modules import the fixtures."""
    require(PROGRAMS and find_spec("psycopg"), "Debian's postgresql package and the postgres extra")
    server = PostgresServer()
    atexit.register(server.close)
    return server


@pytest.fixture
def postgres():
    return shared_server()


@pytest.fixture
def postgres_url():
    return shared_server().new_database()
