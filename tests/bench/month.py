"""A month of orders: searches, pages, erasure, a storm of failures and purges, and how long each keeps others waiting.

WEIR_STORED replaces the number of orders that each benchmark stores.
"""

import asyncio
import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

from cycle import await_index, sql
from orders import WORDS
from processes import BINARY, TYPE, Postgres, Weir, until
from queue_speed import milliseconds, pages_about, publish_many, settle_all, store_completed
from shapes import bystander, on_each_database
from siege import quarter_cpu
from tools import SERVER_CORE, UNLIMITED, mebibytes, percentile

READER = "reader@example.com"
DAY_MS = 86_400_000


def stored(default):
    return int(os.environ.get("WEIR_STORED", default))


def fill(weir, count, first=0):
    for start in range(first, count, 100_000):
        store_completed(weir, range(start, min(count, start + 100_000)))


def order_in(weir, session):
    [message] = weir.search(sessionId=session)
    return json.loads(
        weir.call(f"/api/event/{message['eventId']}/{message['messageId']}", key=weir.token).json["eventContent"]
    )


def finish(weir, job):
    path = f"/api/jobs/{job['jobId']}"
    until(lambda: weir.call(path, key=weir.token).json["outcome"] == "succeeded", seconds=1_800, pause=0.2)


def erase(weir, text):
    order = {"action": "erase", "filter": {"text": text}, "reason": "benchmark"}
    finish(weir, weir.call("/api/jobs", order, key=weir.token).json)


def time_searches(weir, count):
    """Each of the 21 requests of a kind is about another order."""
    cookie = weir.cookie()
    orders = [order_in(weir, f"order-{n * count // 21}") for n in range(21)]
    kinds = {
        "an id": lambda it: it["orderId"],
        "field:value, rare": lambda it: f"number:{it['number']}",
        "field:value, common": lambda it: f"quantity:{it['lines'][0]['quantity']}",
        "an email address": lambda it: it["customer"]["email"],
        "two words that never meet": lambda it: f"27t{10 + it['number'] % 14} 28t{10 + it['number'] % 13}",
        "two words that seldom meet": lambda it: f"{WORDS[it['number'] % 1_000]} {WORDS[1_000 + it['number'] % 999]}",
        "a prefix of two characters": lambda it: f"{it['customer']['name'][:2]}*",
        "a prefix that is only in keys": lambda _: "qu*",
        "a prefix and a word that never meet": lambda _: "10* absent",
    }
    for name, query in kinds.items():
        times = [milliseconds(weir, cookie, f"/messages?q={quote(query(it))}") for it in orders]
        print(f"  p95 {percentile(times, 0.95):5.0f} ms: {name}")
    masks = f"/api/admin/event-types/{TYPE}/sensitive"
    assert weir.call(masks, {"paths": ["$.customer.email"]}, key=weir.token, method="PUT").status == 200
    cookie = weir.cookie(READER)
    times = [milliseconds(weir, cookie, "/messages?q=example") for _ in range(5)]
    print(f"  max {max(times):5.0f} ms: a word that is only in masked fields")
    assert weir.call(masks, {"paths": []}, key=weir.token, method="PUT").status == 200


def storm(weir, count):
    retries = {"maxAttempts": 5, "backoffSeconds": 1, "maxBackoffSeconds": 1}
    answer = weir.call("/api/admin/endpoints/billing/retry-policy", retries, key=weir.token, method="PUT")
    assert answer.status == 200, answer.text
    asyncio.run(publish_many(weir, range(count), lambda n: f"storm-{n}"))

    async def fail_all():
        await asyncio.gather(*(settle_all(weir, outcome="fail", errorText="Timed out after 30 s") for _ in range(4)))

    with bystander(weir, f"{count:,} messages fail five times each"):
        while weir.counts()["failed"] < count:
            asyncio.run(fail_all())


def time_pages(weir):
    cookie = weir.cookie()
    paths = pages_about(weir, weir.search(status=["failed"])[0]["failureGroupId"])
    paths += ["/jobs", "/alerts", "/admin/storage", f"/event-types/{TYPE}", "/metrics", "/api/overview", "/flow"]
    paths += ["/endpoints", "/failures/resolved", "/admin/agents", "/admin/agents/billing", "/admin/event-types"]
    paths += [f"/admin/event-types/{TYPE}/sensitive", "/admin/configuration"]
    times = {path: percentile([milliseconds(weir, cookie, path) for _ in range(21)], 0.95) for path in paths}
    for path in sorted(times, key=times.get)[-5:]:
        print(f"  p95 {times[path]:5.0f} ms, among the five slowest of {len(paths)} pages: {path[:44]}")


def time_operations(weir):
    group = weir.search(status=["failed"])[0]["failureGroupId"]
    word = {"text": WORDS[0]}
    operations = {
        "previewing a skip of a group": ("/api/jobs/preview", {"action": "skip", "filter": {"failureGroupId": group}}),
        "previewing an erasure by a word": ("/api/jobs/preview", {"action": "erase", "filter": word}),
        "exporting what that word finds": ("/api/messages/export", {"filter": word, "format": "csv"}),
        "previewing a purge": ("/api/admin/purges", {"olderThanDays": 0, "preview": True}),
        "a common word at another endpoint": (
            "/api/messages/search",
            {"filter": {"text": "example", "endpointId": "aside"}},
        ),
        "a common word among the failed": (
            "/api/messages/search",
            {"filter": {"text": "example", "status": ["failed"]}},
        ),
        "a rare word among the failed": ("/api/messages/search", {"filter": {"text": "absent", "status": ["failed"]}}),
    }
    for name, (path, body) in operations.items():
        began = time.perf_counter()
        answer = weir.call(path, body, key=weir.token)
        assert answer.status == 200, answer.text
        print(f"  {time.perf_counter() - began:6.2f} s: {name}")
    with bystander(weir, "skipping the group"):
        finish(weir, weir.call(f"/api/failure-groups/{group}/skip", {"reason": "benchmark"}, key=weir.token).json)


def time_backup(weir):
    backup = weir.folder / "backup.db"
    with bystander(weir, "a backup"):
        weir.command("backup", backup)
    restored = Weir(weir.folder / "restored")
    began = time.perf_counter()
    restored.command("restore", backup)
    print(f"  restoring its {backup.stat().st_size / 1e9:.1f} GB: {time.perf_counter() - began:.1f} s")
    backup.unlink()
    shutil.rmtree(restored.folder)


def age(weir, count, days):
    """Makes the oldest resolved messages so many days old. It goes in pieces, so that Weir's writes can go on."""
    first = int(sql(weir, "SELECT min(seq) FROM messages WHERE status = 'completed'"))
    for start in range(first, first + count, 20_000):
        earlier = f"enqueued_at = enqueued_at - {days * DAY_MS}, updated_at = updated_at - {days * DAY_MS}"
        sql(weir, f"UPDATE messages SET {earlier} WHERE seq >= {start} AND seq < {min(start + 20_000, first + count)}")


def delete(weir, count):
    age(weir, count // 2, days=10)
    with bystander(weir, "a purge of half"):
        times = []
        while True:
            began = time.perf_counter()
            if weir.call("/api/admin/purges", {"olderThanDays": 5}, key=weir.token).json["count"] == 0:
                break
            times.append(time.perf_counter() - began)
    print(f"    each 100,000 took from {min(times):.1f} to {max(times):.1f} s")
    age(weir, count // 4, days=40)
    left = weir.counts()["completed"] - count // 4
    weir.kill()
    with bystander(weir.serve(SERVER_CORE), "retention of a quarter"):
        until(lambda: weir.counts()["completed"] <= left, seconds=1_800, pause=0.2)


def run_through(weir):
    count = stored(3_000_000)
    weir.command("user", "add", READER, "--role", "reader", "--password-stdin")
    for first, end in [(0, count // 3), (count // 3, count)]:
        began = time.perf_counter()
        fill(weir, end, first)
        rate = (end - first) / (time.perf_counter() - began)
        size = weir.call("/api/admin/storage", key=weir.token).json["databaseBytes"]
        print(f"  {end:,} are stored and completed, at {rate:.0f} a second; {size / end:.0f} bytes each")
        time_searches(weir, end)
    storm(weir, 100_000)
    until(lambda: int(sql(weir, "SELECT count(*) FROM message_documents WHERE segment = 0")) < 5_000, 600, pause=1)
    time_pages(weir)
    time_operations(weir)
    if weir.env["Database__Url"].startswith("sqlite:"):
        time_backup(weir)
    with bystander(weir, "erasing one customer"):
        erase(weir, order_in(weir, "order-18432")["customer"]["id"])
    delete(weir, count)


def sqlite(make):
    run_through(make(**UNLIMITED).set_up(SERVER_CORE))


def postgres(make):
    with Postgres(prefix=SERVER_CORE) as server:
        run_through(make(Database__Url=server.new_database(), **UNLIMITED).set_up(SERVER_CORE))


def postgres_storage(make):
    """What publishing writes, here and in the release that WEIR_BASELINE_BIN names."""
    count = stored(200_000)
    for binary in filter(None, [BINARY, os.environ.get("WEIR_BASELINE_BIN")]):
        with Postgres(prefix=SERVER_CORE) as server:
            weir = make(binary=binary, Database__Url=server.new_database(), **UNLIMITED).set_up(SERVER_CORE)
            start = sql(weir, "SELECT pg_current_wal_lsn()")
            fill(weir, count)
            wal = int(sql(weir, f"SELECT pg_current_wal_lsn() - '{start}'"))
            size = int(sql(weir, "SELECT pg_database_size(current_database())"))
            print(f"  {binary}: for each of {count:,} orders, {size / count:.0f} bytes, and {wal / count:.0f} of WAL")
            weir.kill()


@contextmanager
def short_leases(weir):
    """An agent holds each message for three seconds of a lease of five."""
    key = weir.new_key("leasing", ["leased"])
    weir.agent("event-types", {"eventTypeId": "leased", "jsonSchema": {}})
    stop = threading.Event()

    def work():
        statuses = []
        while not stop.is_set():
            weir.agent("publish", {"eventTypeId": "leased", "payload": {}})
            delivery = weir.call("/api/agent/receive?leaseSeconds=5", key=key).json
            time.sleep(3)
            settle = {"coordinates": delivery["coordinates"], "outcome": "complete"}
            statuses.append(weir.call("/api/agent/settle", settle, key=key).status)
        return statuses

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            yield
        finally:
            stop.set()
        statuses = working.result()
    print(f"    {len(statuses) - statuses.count(200)} of {len(statuses)} leases were lost")


def erasure(make):
    """One customer, who has 40 orders spread over the month, in a quarter of a CPU and 512 MiB."""
    count = stored(2_000_000)
    weir = make(**UNLIMITED).set_up(SERVER_CORE)
    for part in range(40):
        store_completed(weir, range(part * count // 40, (part + 1) * count // 40))
        weir.publish(f"zebediah-{part}", {"customer": {"name": "Zebediah Quill", "email": "zebediah@example.org"}})
    weir.kill()
    # Otherwise the file's pages would be read from a cache that the limit does not count.
    os.sync()
    with (weir.folder / "weir.db").open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with quarter_cpu(weir) as prefix:
        with short_leases(weir.serve(prefix)), bystander(weir, f"erasing one customer among {count:,}", pause=0.05):
            erase(weir, "zebediah@example.org")
        found = subprocess.run(["grep", "-lai", "ebedia", *weir.folder.glob("weir.db*")], check=False)
        assert found.returncode == 1, "a trace is left"


@on_each_database
def reindex(make):
    """From the release that WEIR_BASELINE_BIN names."""
    if "WEIR_BASELINE_BIN" not in os.environ:
        return print("  needs WEIR_BASELINE_BIN")
    count = stored(1_000_000)
    weir = make(binary=os.environ["WEIR_BASELINE_BIN"], **UNLIMITED).set_up()
    asyncio.run(publish_many(weir, range(count), lambda n: f"order-{n}"))
    wanted = [order_in(weir, f"order-{n}")["orderId"] for n in (0, count // 2, count - 1)]
    weir.kill()
    weir.binary = BINARY
    began = time.perf_counter()
    weir.serve(SERVER_CORE)
    print(f"  served after {time.perf_counter() - began:.1f} s")
    with bystander(weir, f"indexing {count:,} again"):
        for order_id in wanted:
            began, search = time.perf_counter(), {"filter": {"text": order_id}}
            while not (page := weir.call("/api/messages/search", search, key=weir.token).json)["messages"]:
                search["continuationToken"] = page["continuationToken"]
                assert page["continuationToken"]
            print(f"    meanwhile, an order was found by its id in {time.perf_counter() - began:.1f} s")
        await_index(weir, seconds=1_800, pause=1)
    print(f"    the peak includes the migration's; {mebibytes(weir):.0f} MiB are resident at the end")
    return weir.kill()
