"""How soon a poll wakes, and how Weir holds up with a million messages stored."""

import asyncio
import json
import time
from statistics import median

from cycle import UNINDEXED, WORDS, kibibyte_events, on_sqlite, unindexed_in_sqlite
from processes import TYPE, Postgres, until
from tools import SERVER_CORE, UNLIMITED, Connection, in_turn, percentile


def wake(make):
    async def measure(weir):
        publisher = await Connection.open(weir)
        poller = await Connection.open(weir)
        delays = []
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
        events = [
            {"eventTypeId": TYPE, "sessionId": session(n), "payload": small_order(n)}
            for n in numbers[start : start + 1_000]
        ]
        await connection.ok("/api/agent/publish-batch", json.dumps({"events": events}))


async def work_off(weir, error=None):
    async def worker():
        connection = await Connection.open(weir)
        while await connection.work(error, wait=0):
            pass

    await asyncio.gather(*(worker() for _ in range(20)))


async def settle_all(weir, **outcome):
    connection = await Connection.open(weir)
    while batch := await connection.ok("/api/agent/receive-batch?waitSeconds=0&maxMessages=100"):
        settlements = [{"coordinates": it["coordinates"], **outcome} for it in batch["messages"]]
        await connection.ok("/api/agent/settle-batch", json.dumps({"settlements": settlements}))


def store_completed(weir, numbers):
    async def store():
        await publish_many(weir, numbers, lambda n: f"order-{n}")
        await asyncio.gather(*(settle_all(weir, outcome="complete") for _ in range(4)))

    asyncio.run(store())
    until(lambda: unindexed_in_sqlite(weir) == 0)


def pages_about(weir, group):
    failed = weir.search(failureGroupId=group)[0]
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
    return paths


def milliseconds(weir, cookie, path):
    began = time.perf_counter()
    assert weir.call(path, headers={"Cookie": cookie}).status == 200
    return (time.perf_counter() - began) * 1000


def page_times(small, large, group):
    """The two hold the same failures, and are asked in turn."""
    cookies = {weir: weir.cookie() for weir in (small, large)}
    for path in pages_about(small, group):
        rounds = [[milliseconds(weir, cookies[weir], path) for weir in (small, large)] for _ in range(60)]
        before = percentile([first for first, _ in rounds], 0.95)
        after = percentile([second for _, second in rounds], 0.95)
        print(f"p95 {before:5.1f} ms at 100,000, {after:5.1f} ms at 1,000,000: {path[:36]}")


def postgres_pages(make):
    """Each page is asked for often enough that PostgreSQL could settle on a plan that does not suit it."""
    with Postgres(prefix=SERVER_CORE) as server:
        url = server.new_database()
        weir = make(Database__Url=url, **UNLIMITED).set_up(SERVER_CORE)
        asyncio.run(publish_many(weir, range(20_000), lambda n: f"order-{n}"))
        asyncio.run(settle_all(weir, outcome="fail", errorText="Timed out after 30 s"))
        asyncio.run(publish_many(weir, range(20_000, 200_000), lambda n: f"order-{n}"))
        until(lambda: server.sql(UNINDEXED, url) == "0")
        server.sql("ANALYZE", url)
        cookie = weir.cookie()
        for path in pages_about(weir, weir.search(status=["failed"])[0]["failureGroupId"]):
            print(f"p95 {percentile([milliseconds(weir, cookie, path) for _ in range(21)], 0.95):5.1f} ms: {path[:36]}")


def search_packs(weir, name, unindexed):
    async def publish():
        connection = await Connection.open(weir)
        for _ in range(200):
            await connection.ok("/api/agent/publish-batch", f'{{"events": [{",".join(kibibyte_events())}]}}')

    asyncio.run(publish())
    until(lambda: unindexed() == 0)
    cookie = weir.cookie()
    for query in ["absent", WORDS[0], "+".join(WORDS[:6]), f"{WORDS[0]}&status=skipped", "worda*"]:
        times = [milliseconds(weir, cookie, f"/messages?q={query}") for _ in range(21)]
        print(f"{name}: p95 {percentile(times, 0.95):5.1f} ms: {query}")
    weir.kill()


def packs(make):
    """Searches among 200,000 of the cycle's events. Every pack has the six words, and no event has them all."""
    weir = make(**UNLIMITED).set_up(SERVER_CORE)
    search_packs(weir, "SQLite", lambda: unindexed_in_sqlite(weir))
    with Postgres(prefix=SERVER_CORE) as server:
        url = server.new_database()
        weir = make(Database__Url=url, **UNLIMITED).set_up(SERVER_CORE)
        search_packs(weir, "PostgreSQL", lambda: int(server.sql(UNINDEXED, url)))


async def resubmit_all(weir, group):
    operator = await Connection.open(weir, {"Authorization": f"Bearer {weir.token}"})
    began = time.perf_counter()
    stop = asyncio.Event()

    async def agent():
        connection = await Connection.open(weir)
        done = 0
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
    weir = make(**UNLIMITED).set_up(SERVER_CORE)
    empty = make(**UNLIMITED).set_up(SERVER_CORE)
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
    print("cycles, full against empty:", in_turn(7, on_sqlite(weir), on_sqlite(empty)))
    asyncio.run(resubmit_all(weir, group))
