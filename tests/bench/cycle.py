"""The durable cycle of publish, receive and settle, against a bare PostgreSQL table."""

import json
import os
import random
import re
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import median

from processes import TYPE, Postgres, free_port, until
from tools import SERVER_CORE, compile_c, in_turn

ROUNDS = int(os.environ.get("WEIR_ROUNDS", "7"))
SECONDS = 3
WORDS = [f"word{chr(97 + n % 26)}{chr(97 + n // 26 % 26)}{chr(97 + n // 676)}" for n in range(2_000)]
TABLE = """CREATE TABLE queue (id bigserial PRIMARY KEY, state int DEFAULT 0, payload text);
    CREATE INDEX ON queue (id) WHERE state = 0"""
SINGLY = """
INSERT INTO queue (payload) VALUES (repeat('x', 1024));
WITH claimed AS (UPDATE queue SET state = 1 WHERE id = (SELECT id FROM queue WHERE state = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, payload) SELECT coalesce(max(id), 0) AS id, max(payload) AS payload FROM claimed \\gset
UPDATE queue SET state = 2 WHERE id = :id;
"""
IN_FIFTIES = """
INSERT INTO queue (payload) SELECT repeat('x', 1024) FROM generate_series(1, 50);
WITH claimed AS (UPDATE queue SET state = 1 WHERE id = ANY (ARRAY(SELECT id FROM queue WHERE state = 0 ORDER BY id LIMIT 50 FOR UPDATE SKIP LOCKED))
    RETURNING id, payload) SELECT quote_literal(coalesce(array_agg(id), '{}')) AS ids, coalesce(string_agg(payload, ''), '') AS payloads FROM claimed \\gset
UPDATE queue SET state = 2 WHERE id = ANY (:ids);
"""
UNINDEXED = "SELECT count(*) FROM event_spans WHERE NOT is_indexed"


@cache
def kibibyte_events():
    """About 125 words each, from a vocabulary of 2,000, all of which get indexed."""
    words = random.Random(1)
    notes = (json.dumps({"order": n, "note": " ".join(words.choices(WORDS, k=125))[:990]}) for n in range(1_000))
    return [json.dumps({"eventTypeId": TYPE, "payload": note}) for note in notes]


def unindexed_in_sqlite(weir):
    with closing(sqlite3.connect(weir.folder / "weir.db")) as database:
        return database.execute(UNINDEXED).fetchone()[0]


def cycles_a_second(weir, size=1, unindexed=None):
    """By wrk, since the peer's load is also a C program. The time that indexing takes to catch up counts too."""
    events = kibibyte_events()
    batches = (f'{{"events": [{",".join(events[at : at + size])}]}}' for at in range(0, len(events), size))
    bodies = weir.folder / "bodies"
    script = Path(__file__).with_name("cycle.lua")
    bodies.write_text("\n".join(events if size == 1 else batches))
    command = ["wrk", "-t20", "-c20", f"-d{SECONDS}s", "-s", script, weir.url, "--", weir.key, bodies, str(size)]
    os.sync()
    report = subprocess.check_output(command, text=True)
    cycles, errors, microseconds = map(int, re.search(r"cycles (\d+) errors (\d+) microseconds (\d+)", report).groups())
    assert errors == 0, report
    ended = time.perf_counter()
    # Less than a batch is left for the next tick, however fast the load.
    if unindexed and unindexed() > 1_000:
        until(lambda: unindexed() <= 1_000)
        microseconds += (time.perf_counter() - ended) * 1e6
    return cycles / microseconds * 1e6


def on_sqlite(weir, size=1):
    return partial(cycles_a_second, weir, size, partial(unindexed_in_sqlite, weir))


def on_postgres(weir, server, size=1):
    url = re.sub(r":\d+/", f":{server.port}/", weir.env["Database__Url"])
    return partial(cycles_a_second, weir, size, lambda: int(server.sql(UNINDEXED, url)))


@contextmanager
def bare_table(prefix=SERVER_CORE):
    with Postgres(prefix=prefix) as server:
        server.sql(TABLE)
        yield server


def table_cycles_a_second(server, size=1):
    (server.folder / "cycle.sql").write_text(SINGLY if size == 1 else IN_FIFTIES)
    url = server.url().replace("require", "disable")
    os.sync()
    report = server.run(server.bin / "pgbench", "-n", "-c20", f"-T{SECONDS}", "-f", "cycle.sql", url)
    # Untimed. Left to itself, the server would do these on the same core and disk during Weir's round.
    server.sql("VACUUM queue")
    server.sql("CHECKPOINT")
    return size * float(re.search(r"tps = ([\d.]+)", report)[1])


def sync_milliseconds(folder):
    """Of about what one of the cycle's commits writes."""
    with (folder / "sync").open("wb", buffering=0) as file:
        times = []
        for _ in range(100):
            os.pwrite(file.fileno(), bytes(100_000), 0)
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append((time.perf_counter() - began) * 1000)
    return median(times)


def compare_singly(make, prefix):
    """Each comparison starts from empty databases."""
    with bare_table(prefix) as server:
        ours = on_sqlite(make().set_up(prefix))
        print("singly, against the table:", in_turn(ROUNDS, ours, partial(table_cycles_a_second, server)))
    if baseline := os.environ.get("WEIR_BASELINE_BIN"):
        theirs = partial(cycles_a_second, make(binary=baseline).set_up(prefix))
        print("singly, against the baseline:", in_turn(ROUNDS, on_sqlite(make().set_up(prefix)), theirs))


def sqlite(make):
    compare_singly(make, SERVER_CORE)
    weir = make().set_up(SERVER_CORE)
    with bare_table() as server:
        print("in fifties:", in_turn(ROUNDS, on_sqlite(weir, 50), partial(table_cycles_a_second, server, 50)))
    print(f"a sync of the disk took {sync_milliseconds(weir.folder):.1f} ms")


def slow_disk(make):
    """Every sync, of Weir's and of the table's, takes at least 2 ms."""
    library = compile_c("slow_sync.c", "-shared", "-fPIC")
    compare_singly(make, ["/usr/bin/env", f"LD_PRELOAD={library}", *SERVER_CORE])


def postgres(make):
    with bare_table() as server:
        url = server.new_database().replace("require", "disable")
        weir = make(Database__Url=url).set_up(SERVER_CORE)
        for name, size in [("singly", 1), ("in fifties", 50)]:
            theirs = partial(table_cycles_a_second, server, size)
            print(f"{name}:", in_turn(ROUNDS, on_postgres(weir, server, size), theirs))


def distant_postgres(make):
    """Through a relay that holds everything for half of the round trip each way, against one that does not hold it."""
    relay = compile_c("delay.c", "-pthread")
    with Postgres(prefix=SERVER_CORE) as server:
        relays = []

        def at_a_round_trip_of(microseconds):
            port = free_port()
            relays.append(subprocess.Popen([relay, str(port), str(server.port), str(microseconds // 2)]))
            url = server.new_database().replace("require", "disable").replace(f":{server.port}/", f":{port}/")
            return on_postgres(make(Database__Url=url).set_up(SERVER_CORE), server)

        try:
            near = at_a_round_trip_of(0)
            for milliseconds in (1, 2):
                print(
                    f"a round trip of {milliseconds} ms:",
                    in_turn(ROUNDS, at_a_round_trip_of(milliseconds * 1000), near),
                )
        finally:
            for process in relays:
                process.kill()
