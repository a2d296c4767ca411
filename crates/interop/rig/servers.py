"""Real servers as child processes, on loopback and with their telemetry off."""

import json
import os
import pwd
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from rig.paths import installed

ACCESS_KEY = "testkey"
SECRET_KEY = "testsecret123"
REGION = "us-east-1"
AZURE_ACCOUNT = "acct"
AZURE_KEY = "ZHVtbXlrZXk="
START_TIMEOUT_S = 180
DUMMY_AWS = {
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_REGION": REGION,
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def no_real_credentials(nowhere: Path) -> Iterator[None]:
    """Keeps this process and its children away from the developer's cloud accounts and catalogs."""
    clouds = ("AWS_", "AZURE_", "GOOGLE_", "PYICEBERG_", "HADOOP_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(clouds)}
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "PYICEBERG_HOME")
    empty = {name: str(nowhere / name) for name in files}
    with patch.dict(os.environ, {**kept, **DUMMY_AWS, **empty}, clear=True):
        yield


def free_ports(count: int) -> list[int]:
    """They lie below the ports that the system hands out while a server is still starting."""
    ports: list[int] = []
    while len(ports) < count:
        port = 10_000 + secrets.randbelow(22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports += {port} - set(ports)
    return ports


def status(url: str) -> int | None:
    """The status that `url` answers with, or None if nothing listens."""
    try:
        with urllib.request.urlopen(url, timeout=5) as reply:
            return int(reply.status)
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


@contextmanager
def running(
    command: Sequence[object],
    directory: Path,
    ready: Callable[[], bool],
    environment: dict[str, str] | None = None,
    user: str | None = None,
    stop: signal.Signals = signal.SIGKILL,
) -> Iterator[None]:
    """Runs a server in `directory` for the length of the block."""
    log = directory / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=directory,
            env={**os.environ, **(environment or {})},
            user=user,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.2)
        yield
    finally:
        process.send_signal(stop)
        process.wait()


@contextmanager
def minio(directory: Path) -> Iterator[str]:
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [installed("conda/bin/minio"), "server", "data", f"--address=127.0.0.1:{port}"]
    environment = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_CI_CD": "on",
        "HOME": str(directory),
    }
    with running(
        command, directory, lambda: status(f"{url}/minio/health/cluster") == 200, environment
    ):
        yield url


@contextmanager
def moto(directory: Path) -> Iterator[str]:
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"]
    with running(command, directory, lambda: status(f"{url}/moto-api/") is not None):
        yield url


@contextmanager
def azurite(directory: Path) -> Iterator[str]:
    """Yields the account's blob endpoint."""
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}"
    command = [
        installed("node/node_modules/.bin/azurite-blob"),
        *("--blobHost", "127.0.0.1", "--blobPort", port),
        *("--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"),
    ]
    environment = {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
    with running(command, directory, lambda: status(url) is not None, environment):
        yield url


@contextmanager
def fake_gcs(directory: Path) -> Iterator[str]:
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [
        installed("go/fake-gcs-server"),
        *("-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory"),
        *("-public-host", "127.0.0.1", "-external-url", url),
    ]
    with running(command, directory, lambda: status(f"{url}/_internal/healthcheck") == 200):
        yield url


@dataclass(frozen=True)
class Seaweed:
    s3: str
    rest: str
    bucket: str

    @property
    def catalog_properties(self) -> dict[str, str]:
        return {
            "warehouse": f"s3://{self.bucket}/",
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "s3",
            "rest.signing-region": REGION,
        }


@contextmanager
def seaweed(directory: Path) -> Iterator[Seaweed]:
    """SeaweedFS with one table bucket behind its REST catalog."""
    weed = installed("conda/bin/weed")
    roles = ["master", "volume", "filer", "s3"]
    *numbers, rest = free_ports(2 * len(roles) + 1)
    names = [f"{role}.port{kind}" for role in roles for kind in ("", ".grpc")]
    ports = dict(zip(names, numbers, strict=True))
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "admin", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=16"),
        *("-volume.max=64", "-s3", "-s3.config=s3.json", f"-s3.port.iceberg={rest}"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    server = Seaweed(
        f"http://127.0.0.1:{ports['s3.port']}", f"http://127.0.0.1:{rest}", "warehouse"
    )
    with running(command, directory, lambda: bool(status(server.rest) and status(server.s3))):
        master = f"127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        subprocess.run(
            [weed, "shell", f"-master={master}"],
            input=f"s3tables.bucket -create -name {server.bucket} -account admin\n".encode(),
            cwd=directory,
            capture_output=True,
            check=True,
            timeout=START_TIMEOUT_S,
        )
        yield server


@dataclass(frozen=True)
class Postgres:
    """A server with the user `postgres`, whose password is SECRET_KEY."""

    port: int

    def new_database(self) -> str:
        """Returns `host:port/name`."""
        name = f"d{uuid.uuid4().hex}"
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        command = [str(installed("databases/bin/createdb")), *address, name]
        subprocess.run(command, env={"PGPASSWORD": SECRET_KEY}, check=True)
        return f"127.0.0.1:{self.port}/{name}"


@contextmanager
def postgres() -> Iterator[Postgres]:
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory(prefix="calve-postgres-") as name:
        directory, prefix, user = Path(name), installed("databases"), None
        (directory / "password").write_text(SECRET_KEY)
        if os.geteuid() == 0:
            user = "nobody"  # PostgreSQL refuses to run as root.
            os.chown(directory, pwd.getpwnam(user).pw_uid, -1)
        subprocess.run(
            [
                prefix / "bin/initdb",
                *("--pgdata=data", "--username=postgres", "--pwfile=password", "--no-sync"),
                *("--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"),
            ],
            cwd=directory,
            user=user,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        command = [prefix / "bin/postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", port]
        probe = [str(prefix / "bin/pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
        with running(
            [*command, "-k", ""],
            directory,
            lambda: subprocess.run(probe).returncode == 0,
            user=user,
            stop=signal.SIGQUIT,
        ):
            yield Postgres(port)
