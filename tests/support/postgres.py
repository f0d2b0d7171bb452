"""A real PostgreSQL server on a free loopback port."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.serving import eventually, free_port

# Not `user=` of subprocess, whose full fork runs gRPC's handlers, and those may kill the child.
_AS_NOBODY = ("setpriv", "--reuid=nobody")
_databases = itertools.count(1)


def _folder_of_programs():
    found = [
        *map(Path, filter(None, [shutil.which("initdb")])),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
    ]
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed: no initdb was found")
    return found[-1].parent


class Postgres:
    def __init__(self):
        self._programs = _folder_of_programs()
        self._as_user = _AS_NOBODY if os.geteuid() == 0 else ()  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="loopwatch-postgres-"))
        self.port = free_port()
        if self._as_user:
            shutil.chown(self._folder, "nobody")
        self._run("initdb", "--no-sync", "--auth=trust", "--username=loopwatch", "--encoding=UTF8", "--no-locale")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--timeout=120", "--log=log", "--options", options)

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        """Its URL."""
        server, name = f"postgresql://loopwatch@127.0.0.1:{self.port}", f"store{next(_databases)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    @contextmanager
    def pooled(self, url):
        """The URL of that database behind PgBouncer, where all transactions share one session."""
        if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
        port, settings, log = free_port(), self._folder / "pgbouncer.ini", self._folder / "pgbouncer.log"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=loopwatch\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 1\n"
        )
        with log.open("wb") as output, subprocess.Popen([*self._as_user, program, settings], stderr=output) as pooler:
            try:
                eventually(lambda: "process up" in log.read_text())
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def _run(self, program, *arguments):
        command = [*self._as_user, self._programs / program, *arguments, "--pgdata=data"]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
