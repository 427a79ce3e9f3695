import os
import random
import resource
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from processes import until
from traffic import Traffic


def test_sigkill_loses_no_acknowledged_write_and_breaks_no_order(weir_on_each_database):
    weir, moments = weir_on_each_database.set_up(), random.Random(1)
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
        until(
            lambda: 'weir_permits_in_use{policy="nimbus-agent-receive"} 1' in weir.call("/metrics", key=weir.token).text
        )
        weir.process.send_signal(signal.SIGTERM)
        assert (poll.result().status, weir.process.wait(10)) == (204, 0)


def test_a_database_that_cannot_grow_gives_503s_stays_readable_and_recovers(weir):
    """A limit on file size stands in for a full disk, since it needs no mount and can be lifted from outside."""
    weir.set_up(prefix=["/bin/sh", "-c", 'trap "" XFSZ; exec "$0"'])
    cookie, payload = weir.cookie(), f'"{"x" * 100_000}"'
    resource.prlimit(weir.process.pid, resource.RLIMIT_FSIZE, (4 << 20, resource.RLIM_INFINITY))
    answers = [weir.publish("s", payload) for _ in range(60)]
    assert {(answer.status, answer.json.get("code")) for answer in answers} == {(200, None), (503, "storage_full")}
    assert weir.call("/messages", headers={"Cookie": cookie}).status == 200

    resource.prlimit(weir.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert weir.publish("s", payload).status == 200
    assert weir.counts()["deferred"] == sum(answer.status == 200 for answer in answers)
