"""What can go wrong between a replica and PostgreSQL."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import Postgres, free_port, until
from relay import Relay
from traffic import Traffic


@pytest.fixture
def hearing_and_deaf(start, postgres):
    url = postgres.new_database()
    with Relay(postgres, drops_notifications=True) as relay:
        hearing = start(Database__Url=url).set_up()
        deaf = start(Database__Url=relay.in_front_of(url)).serve()
        deaf.key = hearing.key
        deaf.token = hearing.token
        yield hearing, deaf


def test_a_key_is_revoked_without_notifications(hearing_and_deaf):
    hearing, deaf = hearing_and_deaf
    assert deaf.agent("catalog").status == 200
    hearing.command("key", "revoke", hearing.key.split("_")[1])
    until(lambda: deaf.agent("catalog").status == 401)


def test_a_poll_is_woken_without_notifications(hearing_and_deaf):
    hearing, deaf = hearing_and_deaf
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(deaf.agent, "receive?waitSeconds=60")
        until(lambda: deaf.polls() == 1)
        hearing.publish("s")
        assert poll.result().status == 200


def test_only_the_replica_without_notifications_says_so(hearing_and_deaf):
    def warns(weir):
        return "notifications are not arriving" in weir.call("/api/admin/limits", key=weir.token).text

    hearing, deaf = hearing_and_deaf
    until(lambda: "notifications are not arriving" in deaf.log.read_text())
    assert warns(hearing) is False
    assert warns(deaf) is True


def test_silently_dropped_connections_hang_no_request(start, postgres):
    with Relay(postgres) as relay, ThreadPoolExecutor() as pool:
        weir = start(Database__Url=relay.in_front_of(postgres.new_database())).set_up()
        weir.publish("before")
        relay.silence_pooled_connections()
        reading = pool.submit(weir.call, "/api/overview", key=weir.token)
        assert weir.publish("after").status == 200
        assert reading.result().status in (200, 503)
        assert until(lambda: weir.call("/api/overview", key=weir.token).json.get("counts"))["pending"] == 2


@pytest.fixture
def pgbouncer(postgres):
    """Debian's, with nothing set but where to listen and whom to let in. It pools by session."""
    port = free_port()
    (postgres.folder / "users.txt").write_text('"postgres" ""\n')
    (postgres.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users.txt\n"
    )
    with subprocess.Popen(["pgbouncer", "-q", "pgbouncer.ini"], cwd=postgres.folder, user=postgres.user) as process:
        yield lambda url: url.replace(f":{postgres.port}/", f":{port}/").replace("require", "disable")
        process.kill()


def test_weir_works_through_pgbouncer(start, postgres, pgbouncer):
    weir = start(Database__Url=pgbouncer(postgres.new_database())).set_up()
    with Traffic([weir], sessions=20, each=10, workers=6) as traffic:
        assert traffic.check() == 200
    assert "WARN" not in weir.log.read_text()


def test_a_replica_goes_on_while_another_is_frozen_with_its_locks(start):
    with Postgres() as postgres:
        url = postgres.new_database()
        frozen = start(Database__Url=url).set_up()
        other = start(Database__Url=url).serve()
        other.key = frozen.key
        other.token = frozen.token
        locks_held = """SELECT count(*) FROM pg_stat_activity JOIN pg_locks USING (pid)
            WHERE state = 'idle in transaction' AND relation = 'sessions'::regclass"""

        def freezes_with_a_lock():
            frozen.process.send_signal(signal.SIGSTOP)
            return postgres.sql(locks_held, url) != "0" or frozen.process.send_signal(signal.SIGCONT)

        with Traffic([frozen], sessions=4, each=100_000, workers=4) as traffic:
            try:
                until(freezes_with_a_lock, pause=0.05)
                assert [other.publish(session).status for session in "0123"] == [200] * 4
                assert other.call("/ready").status == 200
            finally:
                frozen.process.send_signal(signal.SIGCONT)
                traffic.stop_publishing.set()
                for publisher in traffic.publishers:
                    publisher.result()
