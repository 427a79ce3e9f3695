"""Everything at once, against default limits in a quarter of a CPU and 512 MiB. It needs root, for the cgroup."""

import asyncio
import hashlib
import itertools
import json
import os
import random
import re
import ssl
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

from processes import EMAIL, PASSWORD, TYPE, circuit_handshake, make_certificate, sign_in
from tools import SERVER_CORE, TRUST, Connection, cpu_seconds, mebibytes, percentile

SECONDS = int(os.environ.get("SIEGE_SECONDS", "300"))
# The flood comes from 127.0.0.1.
TEAM = "127.0.0.2"
NEWCOMER = "0@example.com"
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


def solve(challenge):
    bits = int(challenge.split(".")[1])
    tries = (f"{challenge}.{os.getpid()}-{n}" for n in itertools.count())
    return next(
        it for it in tries if int.from_bytes(hashlib.sha256(it.encode()).digest()[:8], "big") >> (64 - bits) == 0
    )


class Siege:
    def __init__(self, weir):
        self.weir = weir
        self.statuses = defaultdict(Counter)
        self.latencies = defaultdict(list)
        self.published = set()
        self.settled = set()
        self.failed = []
        self.scheme = "https" if weir.tls else "http"
        self.pages = 0

    async def connect(self, headers, source):
        """Tries until its handshake gets a turn."""
        while True:
            try:
                return await Connection.open(self.weir, headers, source)
            except OSError:
                self.statuses["the team's handshakes refused" if source == TEAM else "strangers' handshakes refused"][
                    0
                ] += 1
                await asyncio.sleep(0.5)

    async def paced(self, rate, step, headers=None, source=TEAM):
        """Calls `step` with a connection at a fixed rate, catching up after a slow answer."""
        connection = await self.connect(headers, source)
        due = time.monotonic() + random.random() / rate
        while (due := due + 1 / rate) < self.end and time.monotonic() < self.end:
            await asyncio.sleep(due - time.monotonic())
            if connection.transport.is_closing():
                connection = await self.connect(headers, source)
            await step(connection)

    async def flood(self, connections, pause_ms, late=0):
        await asyncio.sleep(late)
        script = Path(__file__).with_name("rotating.lua")
        url = f"{self.scheme}://127.0.0.1:{self.weir.port}/account/login"
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{SECONDS - late}s",
            "--timeout",
            "20s",
            "-s",
            script,
            url,
            "--",
            str(pause_ms),
        ]
        wrk = await asyncio.create_subprocess_exec("wrk", *options, stdout=asyncio.subprocess.PIPE)
        report = (await wrk.communicate())[0].decode()
        self.pages += int(re.search(r"(\d+) requests in", report)[1])

    async def begin_handshake(self, hello):
        with suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.weir.port)
            writer.write(hello)
            self.statuses["hostile handshakes answered"][bool(await reader.read(1))] += 1
            writer.close()

    async def flood_with_handshakes(self, rate, late):
        """Each is a recorded first message, which costs the server its key exchange and its signature."""
        sent = ssl.MemoryBIO()
        with suppress(ssl.SSLWantReadError):
            self.weir.tls.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="localhost").do_handshake()
        hello = sent.read()
        due = time.monotonic() + late
        async with asyncio.TaskGroup() as handshakes:
            while (due := due + 1 / rate) < self.end:
                await asyncio.sleep(due - time.monotonic())
                handshakes.create_task(self.begin_handshake(hello))

    def floods(self):
        if not self.weir.tls:
            return [self.flood(1_000, 170)]
        # wrk does not recover from a refused handshake, so it connects a few at a time, and first.
        return [*(self.flood(50, 30, late) for late in range(2, 12, 2)), self.flood_with_handshakes(500, 12)]

    async def sign_in_afresh(self, email, cookie, solvers):
        """As a browser at a new address would: it asks for the form, sends it, and does any work that it is offered."""
        connection = await self.connect(
            {"Accept": "text/html"}, f"127.1.{random.randrange(256)}.{random.randrange(1, 255)}"
        )
        address = rotating()
        for body in [None, urlencode({"email": email, "password": PASSWORD})]:
            while True:
                status, page = await connection.send("/account/login", body, f"{address}Cookie: {cookie}\r\n", FORM)
                offer = re.search(r'data-challenge="([^"]+)', page.decode())
                if not offer or "weir-browser" in cookie:
                    break
                solving = asyncio.get_running_loop().run_in_executor(solvers, solve, offer[1])
                solution, _ = await asyncio.gather(solving, asyncio.sleep(0.5))
                cookie = f"weir-work={solution}"
            if status not in (200, 303):
                break
        connection.transport.close()
        return status, b""

    async def keep_signing_in(self, who, email, cookie, solvers):
        tries = []
        while time.monotonic() < self.end - 5:
            await asyncio.sleep(5)
            tries.append(asyncio.create_task(self.note(who, self.sign_in_afresh(email, cookie, solvers))))
        await asyncio.gather(*tries)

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
                writer.write(b"\x16\x03\x01" if self.weir.tls else b"GET / HTTP/1.1\r\nHost: x\r\nX-Slow: ")
                self.statuses["stalled connections opened"][True] += 1
                await reader.read()
                writer.close()

    async def open_circuit(self, cookie, page):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", self.weir.port, ssl=self.weir.tls, local_addr=(TEAM, 0)
        )
        writer.write(circuit_handshake(self.weir.port, cookie, page, self.scheme))
        await reader.readuntil(b'"hello"')
        return reader, writer

    async def hold_circuit(self, reader, writer):
        pong_at = 0
        while time.monotonic() < self.end and await reader.read(1 << 16):
            if time.monotonic() > pong_at:
                writer.write(b"\x8a\x80\0\0\0\0")
                pong_at = time.monotonic() + 20
        self.statuses["circuits held to the end"][time.monotonic() >= self.end] += 1
        writer.close()

    async def publish(self, connection):
        body = json.dumps({"eventTypeId": TYPE, "payload": {"email": "buyer@example.com", "note": "x" * 1000}})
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

    async def run(self, owners_cookies, readers_cookies, solvers):
        pages = ["/", "/failures", "/messages"]
        circuits = [await self.open_circuit(cookie, pages[n % 3]) for cookie in readers_cookies for n in range(25)]
        self.end = time.monotonic() + SECONDS
        signed_in, known_browser = owners_cookies
        # Every other guess is at the operator's own account.
        emails = (f"guess{n}@example.com" if n % 2 else EMAIL for n in itertools.count())

        def guess(connection):
            form = urlencode({"email": next(emails), "password": "guess"})
            return self.note("guesses", connection.send("/account/login", form, rotating(), FORM))

        def bad_key(connection):
            return self.note("bad keys", connection.send("/api/agent/receive"))

        await asyncio.gather(
            *self.floods(),
            *(self.paced(1, guess, {}, "127.0.0.1") for _ in range(50)),
            *(self.paced(5, bad_key, {"Authorization": "Bearer weir_a_b"}, "127.0.0.1") for _ in range(10)),
            *(self.stall() for _ in range(2_000)),
            *(self.hold_circuit(*circuit) for circuit in circuits),
            *(self.paced(2, self.publish) for _ in range(10)),
            *(self.paced(10, self.work) for _ in range(12)),
            self.paced(2, self.operate, {"Cookie": signed_in}),
            self.paced(1, lambda c: self.note("probes", c.send("/ready")), {}),
            self.keep_signing_in("sign-ins from a known browser", EMAIL, known_browser, solvers),
            self.keep_signing_in("sign-ins from a new browser", NEWCOMER, "new=1", solvers),
        )


def cookies_of(weir, email):
    answer = sign_in(weir.port, email=email, tls=weir.tls, source=TEAM)
    return [line.split(";")[0] for line in answer.headers.get_all("Set-Cookie")]


def siege(make, over_tls=False):
    weir = make(**TRUST)
    if over_tls:
        certificate, key = make_certificate(weir.folder / "siege")
        weir.env |= {"Server__Tls__Certificate": certificate, "Server__Tls__Key": key}
    weir.source = TEAM
    with quarter_cpu(weir) as prefix, ProcessPoolExecutor(2) as solvers:
        # Now, or its processes would inherit every connection.
        solvers.submit(int).result()
        weir.set_up(prefix)
        readers = [f"{user}@example.com" for user in range(8)]
        for email in readers:
            weir.command("user", "add", email, "--role", "member", "--password-stdin")
        team = {"endpoints": ["billing"], "members": [{"email": email, "role": "reader"} for email in readers]}
        for path, body in {"teams/billing": team, f"event-types/{TYPE}/sensitive": {"paths": ["$.email"]}}.items():
            assert weir.call(f"/api/admin/{path}", body, key=weir.token, method="PUT").status == 200
        readers_cookies = [cookies_of(weir, email)[0] for email in readers]
        attack = Siege(weir)
        cpu = cpu_seconds(weir)
        asyncio.run(attack.run(cookies_of(weir, EMAIL), readers_cookies, solvers))
        print(f"hostile pages: {attack.pages / SECONDS:.0f}/s")
        for who, statuses in sorted(attack.statuses.items()):
            waits = attack.latencies[who] or [0]
            times = ", ".join(f"p{share} {percentile(waits, share / 100) * 1000:.0f} ms" for share in [50, 95, 99])
            print(f"{who}: {dict(statuses)}, {statuses.total() / SECONDS:.0f}/s, {times}")
        while delivery := weir.agent("receive?waitSeconds=0").json:
            attack.settled.add(delivery["coordinates"]["eventId"])
        print(f"{len(attack.published - attack.settled)} lost of {len(attack.published)} acknowledged")
        print(f"peak {mebibytes(weir, 'VmHWM'):.0f} MiB resident; {cpu_seconds(weir) - cpu:.0f} s of CPU")


def siege_over_tls(make):
    siege(make, over_tls=True)
