import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from processes import Postgres, until
from traffic import Traffic


def test_sigkill_loses_no_acknowledged_write_and_breaks_no_order(weir_on_each_database):
    weir = weir_on_each_database.set_up()
    moments = random.Random(1)
    with Traffic([weir], sessions=40, each=10_000, workers=4) as traffic:
        for _ in range(int(os.environ.get("WEIR_KILLS", "5"))):
            time.sleep(moments.uniform(0.05, 0.4))
            weir.kill()
            weir.serve()
        traffic.stop_publishing.set()
        print(traffic.check(), "messages")


def test_sigterm_ends_polls_with_204_and_waits_for_no_stalled_client(weir):
    weir.set_up()
    with ThreadPoolExecutor() as pool, socket.create_connection(("127.0.0.1", weir.port)) as stalled:
        stalled.sendall(b"GET / HT")
        poll = pool.submit(weir.agent, "receive?waitSeconds=60")
        until(lambda: weir.polls() == 1)
        weir.process.send_signal(signal.SIGTERM)
        assert poll.result().status == 204
        assert weir.process.wait(10) == 0


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", folder], check=True)
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(params=["sqlite", "postgres"])
def url_on_small_disk(request, small_disk):
    if request.param == "sqlite":
        yield f"sqlite://{small_disk}/weir.db"
    else:
        with Postgres(within=small_disk) as postgres:
            yield postgres.url()


def test_a_full_disk_gives_503s_stays_readable_and_recovers(start, small_disk, url_on_small_disk):
    weir = start(Database__Url=url_on_small_disk).set_up()
    cookie = {"Cookie": weir.cookie()}
    ballast = small_disk / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - (1 << 20)))

    # Random, or PostgreSQL would compress it.
    payloads = [f'["findable", "{random.Random(n).randbytes(25_000).hex()}"]' for n in range(60)]
    answers = [weir.publish("s", payload) for payload in payloads]
    assert {(answer.status, answer.json.get("code")) for answer in answers} == {(200, None), (503, "storage_full")}
    kept = [payload for payload, answer in zip(payloads, answers, strict=True) if answer.status == 200]
    for page in ["/", "/failures", "/messages", "/audit"]:
        assert weir.call(page, headers=cookie).status == 200
    assert len(weir.search(text="findable")) == len(kept)

    ballast.unlink()
    assert weir.publish("s", '"after"').status == 200
    received = []
    while delivery := weir.agent("receive?waitSeconds=0").json:
        received.append(delivery["payload"])
        assert weir.settle(delivery).status == 200
    assert received == [*kept, '"after"']


@pytest.mark.parametrize(("descriptors", "is_lowered"), [("200:200", True), ("200:1000", False)])
def test_stalled_connections_past_the_descriptor_limit_shut_no_probe_out(start, descriptors, is_lowered):
    weir = start(Server__MaxConnections="500").serve(prefix=["/usr/bin/prlimit", f"--nofile={descriptors}"])
    with ExitStack() as stalled:
        for _ in range(300):
            stalled.enter_context(socket.create_connection(("127.0.0.1", weir.port))).sendall(b"GET / HT")
        assert weir.call("/ready").status == 200
    weir.process.send_signal(signal.SIGTERM)
    weir.process.wait(10)
    log = weir.log.read_text()
    assert ("lowers the connection limit" in log) == is_lowered
    assert "could not accept" not in log
