"""Everything at once, against default limits in a quarter of a CPU and 512 MiB. It needs root, for the cgroup."""

import asyncio
import itertools
import json
import os
import random
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

from processes import EMAIL, PASSWORD, TYPE, open_circuit, read_until, sign_in
from tools import SERVER_CORE, TRUST, Connection, cpu_seconds, mebibytes, percentile

SECONDS = int(os.environ.get("SIEGE_SECONDS", "300"))
FORM = "application/x-www-form-urlencoded"


@contextmanager
def quarter_cpu(weir):
    root = Path("/sys/fs/cgroup")
    name = f"weir-siege-{os.getpid()}"
    if (root / "cgroup.controllers").exists():
        groups = {root / name: {"cpu.max": "25000 100000", "memory.max": 512 << 20}}
    else:
        groups = {
            root / "cpu" / name: {"cpu.cfs_quota_us": 25_000},
            root / "memory" / name: {"memory.limit_in_bytes": 512 << 20},
        }
    try:
        for group, limits in groups.items():
            group.mkdir()
            for file, value in limits.items():
                (group / file).write_text(str(value))
        yield [
            "/bin/sh",
            "-c",
            "".join(f"echo $$ > {group}/cgroup.procs; " for group in groups) + 'exec "$@"',
            "sh",
            *SERVER_CORE,
        ]
    finally:
        weir.kill()
        for group in groups:
            group.rmdir()


def rotating():
    return f"X-Forwarded-For: 10.{random.randrange(256)}.{random.randrange(256)}.{random.randrange(256)}\r\n"


class Siege:
    def __init__(self, weir):
        self.weir = weir
        self.statuses = defaultdict(Counter)
        self.latencies = defaultdict(list)
        self.published = set()
        self.settled = set()
        self.failed = []

    async def paced(self, rate, step, headers=None):
        """Calls `step` with a connection at a fixed rate, catching up after a slow answer."""
        connection = await Connection.open(self.weir, headers)
        due = time.monotonic() + random.random() / rate
        while (due := due + 1 / rate) < self.end and time.monotonic() < self.end:
            await asyncio.sleep(due - time.monotonic())
            if connection.transport.is_closing():
                connection = await Connection.open(self.weir, headers)
            await step(connection)

    async def note(self, who, answer):
        began = time.perf_counter()
        status, body = await answer
        self.statuses[who][status] += 1
        self.latencies[who].append(time.perf_counter() - began)
        return status, body

    async def stall(self):
        await asyncio.sleep(random.random() * 10)
        while time.monotonic() < self.end:
            with suppress(OSError):
                reader, writer = await asyncio.open_connection("127.0.0.1", self.weir.port)
                writer.write(b"GET / HTTP/1.1\r\nHost: x\r\nX-Slow: ")
                self.statuses["stalled connections opened"][True] += 1
                await reader.read()
                writer.close()

    async def hold_circuit(self, circuit):
        reader, writer = await asyncio.open_connection(sock=circuit)
        pong_at = 0
        while time.monotonic() < self.end and await reader.read(1 << 16):
            if time.monotonic() > pong_at:
                writer.write(b"\x8a\x80\0\0\0\0")
                pong_at = time.monotonic() + 20
        self.statuses["circuits held to the end"][time.monotonic() >= self.end] += 1
        writer.close()

    async def publish(self, connection):
        body = json.dumps({"eventTypeId": TYPE, "payload": {"note": "x" * 1000}})
        status, answer = await self.note("agents", connection.send("/api/agent/publish", body))
        if status == 200:
            self.published.add(json.loads(answer)["eventId"])

    async def work(self, connection):
        status, body = await self.note("agents' polls", connection.send("/api/agent/receive?waitSeconds=1"))
        if status == 200:
            at = json.loads(body)["coordinates"]
            fails = at["eventId"] not in self.settled and random.random() < 0.02
            outcome = json.dumps(
                {"coordinates": at, "outcome": "fail" if fails else "complete", "errorText": "Timed out"}
            )
            if (await self.note("agents", connection.send("/api/agent/settle", outcome)))[0] == 200:
                self.settled.add(at["eventId"])
                self.failed += [at] * fails

    async def operate(self, connection):
        if self.failed:
            at = self.failed.pop()
            await self.note(
                "operator", connection.send(f"/messages/{at['eventId']}/{at['messageId']}/resubmit", "", kind=FORM)
            )
        await self.note(
            "operator", connection.send(random.choice(["/", "/failures", "/messages", "/endpoints/billing"]))
        )

    async def run(self, cookie, circuits):
        self.end = time.monotonic() + SECONDS
        accounts = itertools.count()

        def login(who, email, password):
            return lambda c: self.note(
                who, c.send("/account/login", urlencode({"email": email(), "password": password}), rotating(), FORM)
            )

        await asyncio.gather(
            *(
                self.paced(5, lambda c: self.note("pages", c.send("/account/login", more=rotating())), {})
                for _ in range(400)
            ),
            *(
                self.paced(1, login("spray", lambda: f"guess{next(accounts)}@example.com", "guess"), {})
                for _ in range(50)
            ),
            *(
                self.paced(
                    5,
                    lambda c: self.note("bad keys", c.send("/api/agent/receive")),
                    {"Authorization": "Bearer weir_a_b"},
                )
                for _ in range(10)
            ),
            *(self.stall() for _ in range(2_000)),
            *(self.hold_circuit(circuit) for circuit in circuits),
            *(self.paced(2, self.publish) for _ in range(10)),
            *(self.paced(10, self.work) for _ in range(12)),
            self.paced(2, self.operate, {"Cookie": cookie}),
            self.paced(1, lambda c: self.note("probes", c.send("/ready")), {}),
            self.paced(0.5, login("fresh sign-ins from new addresses", lambda: EMAIL, PASSWORD), {}),
            self.paced(
                0.125,
                lambda c: self.note(
                    "fresh sign-ins from a known address",
                    c.send("/account/login", urlencode({"email": EMAIL, "password": PASSWORD}), kind=FORM),
                ),
                {},
            ),
        )


def siege(make):
    weir = make(**TRUST)
    with quarter_cpu(weir) as prefix:
        weir.set_up(prefix)
        circuits = []
        for user in range(8):
            weir.command("user", "add", f"{user}@example.com", "--role", "reader", "--password-stdin")
            cookie = sign_in(weir.port, email=f"{user}@example.com").headers["Set-Cookie"].split(";")[0]
            circuits += [open_circuit(weir.port, cookie, ["/", "/failures", "/messages"][n % 3]) for n in range(25)]
            for circuit in circuits[-25:]:
                read_until(circuit, b'"hello"')
        attack = Siege(weir)
        cookie = weir.cookie()
        cpu = cpu_seconds(weir)
        asyncio.run(attack.run(cookie, circuits))
        for who, statuses in sorted(attack.statuses.items()):
            waits = attack.latencies[who] or [0]
            print(
                f"{who}: {dict(statuses)}, {statuses.total() / SECONDS:.0f}/s, p50 {percentile(waits, 0.5) * 1000:.0f} ms, p99 {percentile(waits, 0.99) * 1000:.0f} ms"
            )
        while delivery := weir.agent("receive?waitSeconds=0").json:
            attack.settled.add(delivery["coordinates"]["eventId"])
        print(f"{len(attack.published - attack.settled)} lost of {len(attack.published)} acknowledged")
        print(f"peak {mebibytes(weir, 'VmHWM'):.0f} MiB resident; {cpu_seconds(weir) - cpu:.0f} s of CPU")
