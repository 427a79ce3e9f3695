"""How fast messages move, and how the console holds up with a million stored."""

import asyncio
import json
import os
import random
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median

from processes import TYPE, Postgres
from tools import SERVER_CORE, UNLIMITED, Connection, cpu_seconds, in_turn, percentile

WORDS = [f"word{chr(97 + n % 26)}{chr(97 + n // 26 % 26)}{chr(97 + n // 676)}" for n in range(2_000)]
PEER = """
INSERT INTO queue (payload) VALUES (repeat('x', 1024));
WITH claimed AS (UPDATE queue SET state = 1 WHERE id = (SELECT id FROM queue WHERE state = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, payload) SELECT coalesce(max(id), 0) AS id, max(payload) AS payload FROM claimed \\gset
UPDATE queue SET state = 2 WHERE id = :id;
"""


@cache
def kibibyte_events():
    """About 125 words each, from a vocabulary of 2,000, all of which get indexed."""
    words = random.Random(1)
    notes = (json.dumps({"order": n, "note": " ".join(words.choices(WORDS, k=125))[:990]}) for n in range(1_000))
    return [json.dumps({"eventTypeId": TYPE, "payload": note}) for note in notes]


def cycles_a_second(weir, seconds=2):
    """By wrk, since the peer's load is also a C program."""
    events, script = weir.folder / "events", Path(__file__).with_name("cycle.lua")
    events.write_text("\n".join(kibibyte_events()))
    command = ["wrk", "-t20", "-c20", f"-d{seconds}s", "-s", script, weir.url, "--", weir.key, events]
    report = subprocess.check_output(command, text=True)
    cycles, errors, microseconds = map(int, re.search(r"cycles (\d+) errors (\d+) microseconds (\d+)", report).groups())
    assert errors == 0, report
    return cycles / microseconds * 1e6


def sync_milliseconds(folder):
    """Of about what one of the cycle's commits writes."""
    with (folder / "sync").open("wb", buffering=0) as file:
        times = []
        for _ in range(20):
            os.pwrite(file.fileno(), bytes(100_000), 0)
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append((time.perf_counter() - began) * 1000)
    return median(times)


def cycle(make):
    weir, busy, syncs = make().set_up(SERVER_CORE), [], []

    def ours():
        cpu, began = cpu_seconds(weir), time.perf_counter()
        rate = cycles_a_second(weir)
        busy.append((cpu_seconds(weir) - cpu) / (time.perf_counter() - began))
        syncs.append(sync_milliseconds(weir.folder))
        return rate

    def theirs():
        report = peer.run(peer.bin / "pgbench", "-n", "-c20", "-T2", "-f", "cycle.sql", url)
        return float(re.search(r"tps = ([\d.]+)", report)[1])

    with Postgres(prefix=SERVER_CORE) as peer:
        url = peer.url().replace("require", "disable")
        peer.sql(
            "CREATE TABLE queue (id bigserial PRIMARY KEY, state int DEFAULT 0, payload text); CREATE INDEX ON queue (id) WHERE state = 0",
            url,
        )
        (peer.folder / "cycle.sql").write_text(PEER)
        print("Weir against PostgreSQL:", in_turn(11, ours, theirs))
    print(f"Weir used {median(busy):.0%} of its core; a sync of the disk took {median(syncs):.1f} ms")


def wake(make):
    async def measure(weir):
        publisher, poller, delays = await Connection.open(weir), await Connection.open(weir), []
        for event in kibibyte_events()[:500]:
            poll = poller.send("/api/agent/receive")
            await asyncio.sleep(0.005)
            await publisher.ok("/api/agent/publish", event)
            answered = time.perf_counter()
            assert (await poll)[0] == 200
            delays.append((time.perf_counter() - answered) * 1000)
        print(f"median {median(delays):.2f} ms, p99 {percentile(delays, 0.99):.2f} ms")

    asyncio.run(measure(make().set_up(SERVER_CORE)))


def small_order(n):
    return {"order": n, "customer": f"C-{n % 5_000}", "item": WORDS[n % 2_000], "currency": "EUR"}


async def publish_many(weir, numbers, session):
    connection = await Connection.open(weir)
    for start in range(0, len(numbers), 1_000):
        batch = [
            {
                "specversion": "1.0",
                "id": str(n),
                "source": "s",
                "type": TYPE,
                "subject": session(n),
                "data": small_order(n),
            }
            for n in numbers[start : start + 1_000]
        ]
        await connection.ok("/api/agent/cloudevents", json.dumps(batch), kind="application/cloudevents-batch+json")


async def work_off(weir, error=None):
    async def worker():
        connection = await Connection.open(weir)
        while await connection.work(error, wait=0):
            pass

    await asyncio.gather(*(worker() for _ in range(20)))


def store_completed(weir, numbers):
    """Publishes through the API, and completes in the stopped database, which is far quicker than working them off."""
    asyncio.run(publish_many(weir, numbers, lambda n: f"order-{n}"))
    weir.kill()
    with closing(sqlite3.connect(weir.folder / "weir.db")) as database, database:
        database.execute(
            "UPDATE messages SET status = 'completed', behind = NULL, attempt = 1 WHERE status = 'pending'"
        )
        database.execute("DELETE FROM totals")
        database.execute(
            "INSERT INTO totals SELECT endpoint_id, event_type_id, status, count(*) FROM messages GROUP BY 1, 2, 3"
        )
    weir.serve(SERVER_CORE)


def page_times(small, large, group):
    """The two hold the same failures, and are asked in turn."""
    cookies, failed = {weir: weir.cookie() for weir in (small, large)}, small.search(failureGroupId=group)[0]
    paths = [
        "/",
        "/?range=week",
        "/failures",
        f"/failures/{group}",
        f"/jobs/new?action=resubmit&group={group}",
        "/endpoints/billing",
        "/event-types",
        "/audit",
    ]
    paths += [
        f"/messages/{failed['eventId']}/{failed['messageId']}",
        "/sessions?id=order-18432",
        "/messages",
        "/messages?status=failed",
        "/admin/security",
    ]
    paths += [
        f"/messages?q={query}"
        for query in [
            "18432",
            "eur",
            "timed+out",
            "eur&status=failed",
            "eur&status=skipped",
            "absent",
            failed["eventId"],
        ]
    ]

    def milliseconds(weir, path):
        began = time.perf_counter()
        assert weir.call(path, headers={"Cookie": cookies[weir]}).status == 200
        return (time.perf_counter() - began) * 1000

    for path in paths:
        rounds = [(milliseconds(small, path), milliseconds(large, path)) for _ in range(60)]
        before, after = (percentile(times, 0.95) for times in zip(*rounds, strict=True))
        print(f"p95 {before:5.1f} ms at 100,000, {after:5.1f} ms at 1,000,000: {path[:36]}")


async def resubmit_all(weir, group):
    operator = await Connection.open(weir, {"Authorization": f"Bearer {weir.token}"})
    began, stop = time.perf_counter(), asyncio.Event()

    async def agent():
        connection, done = await Connection.open(weir), 0
        while not stop.is_set():
            done += bool(await connection.work(wait=1))
        return done

    agents = asyncio.gather(*(agent() for _ in range(8)))
    job = await operator.ok(f"/api/failure-groups/{group}/resubmit", '{"reason": "benchmark"}')
    while job["state"] == "running":
        await asyncio.sleep(0.1)
        job = await operator.ok(f"/api/jobs/{job['jobId']}")
    seconds = time.perf_counter() - began
    stop.set()
    print(f"resubmitted {job['done']} in {seconds:.1f} s, while agents completed {sum(await agents)}")


def scale(make):
    weir, empty = make(**UNLIMITED).set_up(SERVER_CORE), make(**UNLIMITED).set_up(SERVER_CORE)
    asyncio.run(publish_many(weir, range(40_000), lambda n: f"order-{n}"))
    asyncio.run(work_off(weir, "Timed out after 30 s"))
    group = weir.search(status=["failed"])[0]["failureGroupId"]
    store_completed(weir, range(40_000, 100_000))
    small = make(**UNLIMITED)
    weir.command("backup", small.folder / "weir.db")
    small.serve(SERVER_CORE).token = weir.token
    store_completed(weir, range(100_000, 900_000))
    weir.publish("blocked")
    asyncio.run(work_off(weir, "Another cause"))
    asyncio.run(publish_many(weir, range(900_000, 1_000_000), lambda _: "blocked"))
    print(weir.counts())

    page_times(small, weir, group)
    full, bare = (lambda it=it: cycles_a_second(it) for it in (weir, empty))
    print("cycles, full against empty:", in_turn(11, full, bare))
    asyncio.run(resubmit_all(weir, group))
