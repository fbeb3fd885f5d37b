"""A PostgreSQL server of the benchmark's own, on loopback, with its default settings."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Server:
    programs: Path
    url: str

    def psql(self, *commands: str) -> list[str | Path]:
        return [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.url, *(f"--command={c}" for c in commands)]

    def sql(self, *commands: str) -> str:
        return subprocess.run(self.psql(*commands), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextmanager
def postgres() -> Iterator[Server]:
    # PostgreSQL refuses to run as root, and another user may be unable to reach root's tools.
    user = "nobody" if os.geteuid() == 0 else None
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path(sys.executable)).parent
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="idem-bench-") as data:
        if user:
            shutil.chown(data, user)

        def run(program: str, *args: str) -> None:
            subprocess.run([programs / program, "-D", data, *args], check=True, user=user, cwd=data, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=bench", "--encoding=UTF8", "--locale=C")
        run("pg_ctl", "start", "-l", f"{data}/log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            yield Server(programs, f"postgres://bench@127.0.0.1:{port}/postgres")
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
