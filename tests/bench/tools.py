"""A lean HTTP client, and readings of a process."""

import asyncio
import atexit
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import median

SERVER_CORE = ["/usr/bin/taskset", "-c", "0"]
TRUST = {"RateLimiting__TrustForwardedForHeader": "true"}
MANY_ADMIN_CALLS = {"RateLimiting__Admin__PermitLimit": "100000"}
UNLIMITED = {"RateLimiting__Enabled": "false", "UiRateLimiting__Enabled": "false"}


def compile_c(name, *options):
    """Returns a path that PostgreSQL's user can read too."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    subprocess.run(["cc", "-O2", *options, "-o", folder / "built", Path(__file__).with_name(name)], check=True)
    return folder / "built"


def mebibytes(weir, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{weir.process.pid}/status").read_text())[1]) / 1024


def cpu_seconds(weir):
    fields = Path(f"/proc/{weir.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def in_turn(rounds, ours, theirs):
    """Many short rounds, since the machine's speed drifts. Describes the ratio of the medians."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    one = median(first for first, _ in pairs)
    other = median(second for _, second in pairs)
    ratios = [a / b for a, b in pairs]
    spread = f"middle half of single rounds {percentile(ratios, 0.25):.2f} to {percentile(ratios, 0.75):.2f}"
    return f"{one:.0f}/s against {other:.0f}/s: {one / other:.3f}x ({spread})"


def wrk(url, seconds, *options):
    """Returns the rate, the requests answered, and how many of those were not a 2xx or 3xx."""
    report = subprocess.check_output(["wrk", "-t1", "-c64", f"-d{seconds}s", *options, url], text=True)
    refused = re.search(r"responses: (\d+)", report)
    return (
        float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1]),
        int(re.search(r"(\d+) requests in", report)[1]),
        int(refused[1]) if refused else 0,
    )


class Connection(asyncio.Protocol):
    """One request at a time on a kept connection, at a small part of a library's cost."""

    @classmethod
    async def open(cls, weir, headers=None, source="127.0.0.1"):
        _, connection = await asyncio.get_running_loop().create_connection(
            cls, "127.0.0.1", weir.port, ssl=weir.tls, local_addr=(source, 0)
        )
        headers = {"Authorization": f"Bearer {weir.key}"} if headers is None else headers
        connection.headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return connection

    def connection_made(self, transport):
        self.transport = transport
        self.buffer = b""
        self.answer = None

    def connection_lost(self, _):
        if self.answer and not self.answer.done():
            self.answer.set_result((0, b""))

    def data_received(self, data):
        self.buffer += data
        head, found, body = self.buffer.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head)
        if found and len(body) >= (int(length[1]) if length else 0) and not self.answer.done():
            self.buffer = b""
            self.answer.set_result((int(head[9:12]), body))

    def send(self, path, body=None, more="", kind="application/json"):
        """Returns a future of the status, which is 0 if the connection was lost, and the body."""
        self.answer = asyncio.get_running_loop().create_future()
        head = f"GET {path}" if body is None else f"POST {path}"
        more += "" if body is None else f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
        if self.transport.is_closing():
            self.connection_lost(None)
        else:
            self.transport.write(f"{head} HTTP/1.1\r\nHost: x\r\n{self.headers}{more}\r\n{body or ''}".encode())
        return self.answer

    async def ok(self, path, body=None, **how):
        status, answer = await self.send(path, body, **how)
        assert status in (200, 202, 204), (status, answer)
        return json.loads(answer) if answer else None

    async def work(self, error=None, wait=5):
        """Receives one message and settles it."""
        if delivery := await self.ok(f"/api/agent/receive?waitSeconds={wait}"):
            outcome = {"outcome": "fail", "errorText": error} if error else {"outcome": "complete"}
            await self.ok("/api/agent/settle", json.dumps({"coordinates": delivery["coordinates"], **outcome}))
        return delivery
