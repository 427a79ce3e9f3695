"""Starts Weir and PostgreSQL on loopback, and calls Weir as a client would."""

import contextlib
import functools
import http.client
import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

ROOT = Path(__file__).parents[2]
BINARY = os.environ.get("WEIR_BIN", str(ROOT / "target/debug/weir"))
EMAIL = "owner@example.com"
PASSWORD = "plum tractor violin harbour"
# Below the ports that the kernel gives to outgoing connections, which could take one first.
PORTS = iter(range(25_000 + os.getpid() % 50 * 100, 32_768))
TYPE = "order.placed"
TRUSTING = ssl._create_unverified_context()


def free_port():
    for port in PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def until(check, seconds=60, pause=0.01):
    """Waits for another process. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, http.client.HTTPException):
            if found := check():
                return found
        time.sleep(pause)
    raise TimeoutError("it never came true")


def call(port, path, body=None, *, key=None, headers=None, source="127.0.0.1", method=None, tls=None):
    """POSTs if there is a body: as a form if it is a string, and otherwise as JSON."""
    kind = "application/x-www-form-urlencoded" if isinstance(body, str) else "application/json"
    authorization = {"Authorization": f"Bearer {key}"} if key else {}
    headers = {"Content-Type": kind, **authorization, **(headers or {})}
    method = method or ("GET" if body is None else "POST")
    if body is not None and not isinstance(body, str):
        body = json.dumps(body)
    connect = functools.partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection
    with contextlib.closing(connect("127.0.0.1", port, timeout=70, source_address=(source, 0))) as connection:
        connection.request(method, path, body, headers)
        answer = connection.getresponse()
        text = answer.read().decode()
    is_json = "json" in answer.getheader("Content-Type", "")
    return SimpleNamespace(
        status=answer.status, headers=answer.headers, text=text, json=json.loads(text) if is_json else None
    )


def sign_in(port, password=PASSWORD, email=EMAIL, **how):
    return call(port, "/account/login", urlencode({"email": email, "password": password}), **how)


def make_certificate(stem, days=30):
    """A self-signed one for loopback. Returns its file and its key's."""
    certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    extensions = ["subjectAltName=DNS:localhost,IP:127.0.0.1", "basicConstraints=CA:FALSE"]
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={stem.name} -days {days}"
    more = [part for extension in extensions for part in ["-addext", extension]]
    subprocess.run([*command.split(), *more, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return str(certificate), str(key)


def circuit_handshake(port, cookie, page, scheme="http"):
    lines = [
        f"GET /_circuit?page={page} HTTP/1.1",
        f"Host: 127.0.0.1:{port}",
        f"Origin: {scheme}://127.0.0.1:{port}",
        f"Cookie: {cookie}",
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        f"Sec-WebSocket-Key: {'A' * 22}==",
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def open_circuit(port, cookie, page="/"):
    """A socket on which the handshake has been sent."""
    stream = socket.create_connection(("127.0.0.1", port), timeout=60)
    stream.sendall(circuit_handshake(port, cookie, page))
    return stream


def read_until(stream, wanted):
    seen = b""
    while wanted not in seen:
        piece = stream.recv(65536)
        assert piece, seen[-300:]
        seen += piece
    return seen


class Weir:
    def __init__(self, folder, binary=BINARY, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.process = None
        self.source = "127.0.0.1"
        self.binary = binary
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "log"
        self.env = {
            "Server__Listen": f"127.0.0.1:{self.port}",
            "Database__Url": f"sqlite://{folder}/weir.db",
            **settings,
        }

    def command(self, *arguments, check=True):
        done = subprocess.run(
            [self.binary, *arguments], env=self.env, input=PASSWORD, capture_output=True, text=True, check=False
        )
        assert (done.returncode == 0) == check, done.stderr
        return done.stdout.strip() if check else done.stderr

    def launch(self, prefix=()):
        with self.log.open("a") as log:
            self.process = subprocess.Popen([*prefix, self.binary], env=self.env, stdout=log, stderr=log)

    def serve(self, prefix=()):
        self.launch(prefix)
        until(lambda: self.process.poll() is not None or self.call("/ready").status == 200, pause=0.002)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def set_up(self, prefix=()):
        """Serves, with an Owner, a token, and an agent that subscribes to TYPE."""
        self.command("user", "add", EMAIL, "--role", "owner", "--password-stdin")
        self.token = self.command("token", "create", "--user", EMAIL, "--client", "test", "--write")
        self.key = self.command("key", "create", "--agent", "billing")
        self.serve(prefix)
        assert self.agent("event-types", {"eventTypeId": TYPE, "jsonSchema": {}}).status == 200
        assert self.agent("subscribe", {"eventTypeId": TYPE}).status == 200
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def call(self, path, body=None, **how):
        return call(self.port, path, body, **{"tls": self.tls, "source": self.source, **how})

    @property
    def tls(self):
        return TRUSTING if any(name.startswith("Server__Tls") for name in self.env) else None

    def agent(self, route, body=None, **how):
        return self.call(f"/api/agent/{route}", body, key=self.key, **how)

    def new_key(self, endpoint, subscriptions=()):
        made = self.call("/api/admin/keys", {"endpointId": endpoint, "subscriptions": subscriptions}, key=self.token)
        return made.json["secret"]

    def publish(self, session, payload="1", **how):
        return self.agent("publish", {"eventTypeId": TYPE, "sessionId": session, "payload": payload}, **how)

    def settle(self, delivery, error=None):
        return self.agent(
            "settle",
            {"coordinates": delivery["coordinates"], "outcome": "fail" if error else "complete", "errorText": error},
        )

    def search(self, **conditions):
        return self.call("/api/messages/search", {"filter": conditions}, key=self.token).json["messages"]

    def counts(self):
        return self.call("/api/overview", key=self.token).json["counts"]

    def polls(self):
        """How many are running."""
        metrics = self.call("/metrics", key=self.token).text
        return int(metrics.partition('weir_permits_in_use{policy="nimbus-agent-receive"} ')[2].split()[0])

    def cookie(self, email=EMAIL):
        return sign_in(self.port, email=email, tls=self.tls).headers["Set-Cookie"].split(";")[0]


class Postgres:
    """A cluster of its own, with TLS, which a test may stop and start."""

    def __init__(self, prefix=(), within=None, options=""):
        self.prefix = prefix
        self.options = options
        self.folder = Path(tempfile.mkdtemp(dir=within))
        self.port = free_port()

    def __enter__(self):
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.run(self.bin / "initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "-N", "data")
        self.certificate, key = make_certificate(self.folder / "data/server")
        if self.user:
            shutil.chown(key, self.user)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, *command):
        env = {"HOME": str(self.folder), "PATH": os.defpath}
        return subprocess.run(
            command, env=env, user=self.user, cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout

    def start(self):
        options = f"-p {self.port} -k '' -h 127.0.0.1 -c ssl=on {self.options}"
        self.run(*self.prefix, self.bin / "pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")

    def stop(self):
        self.run(self.bin / "pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def url(self, database="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}?sslmode=require"

    def sql(self, statement, url=None):
        return self.run(self.bin / "psql", "-Atc", statement, url or self.url()).strip()

    def new_database(self):
        name = f"weir_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)
