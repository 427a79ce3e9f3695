import json
import re
import shutil
import socket
import subprocess

import pytest
from processes import BINARY, EMAIL, PASSWORD, sign_in, until


def test_a_first_start_prints_a_setup_link_and_a_bad_setting_stops_it(weir, start):
    assert "does not answer" in weir.command("healthcheck", check=False)
    link = re.search(r"/account/setup\?token=\w+", weir.serve().log.read_text())
    assert (weir.call(link[0]).status, weir.command("healthcheck")) == (200, "")
    assert "Server:Listen = 127.0.0.1" in weir.command("config")
    assert "reset-mfa" in weir.command("completions", "bash")
    assert "Did you mean Lockout:DurationSeconds?" in start(Lockout__Duration="5").command("serve", check=False)


def test_a_running_server_sees_what_commands_do(weir_on_each_database):
    weir = weir_on_each_database.set_up()
    key = weir.command("key", "create", "--agent", "mail")
    until(lambda: weir.call("/api/agent/catalog", key=key).status == 200)
    weir.command("key", "revoke", key.split("_")[1])
    until(lambda: weir.call("/api/agent/catalog", key=key).status == 401)
    for _ in range(5):
        sign_in(weir.port, "guess")
    assert weir.command("user", "list") == f"{EMAIL}\towner\tlocked"
    weir.command("user", "unlock", EMAIL)
    assert sign_in(weir.port).status == 303


def test_logs_name_each_refusal_and_bad_key_once_and_hold_no_secret(start):
    weir = start(Log__Format="json", Log__Level="debug", RateLimiting__Login__PermitLimit="1").set_up()
    weir.publish("s", '"confidential"')
    sign_in(weir.port)
    refused = sign_in(weir.port)
    weir.call("/api/agent/catalog", key="weir_abc_hunter2")
    log = until(lambda: "bad key" in (text := weir.log.read_text()) and text)
    lines = [json.loads(line) for line in log.splitlines()]
    [refusal], [bad_key] = ([line for line in lines if field in line] for field in ["policy", "key_id"])
    assert (refusal["policy"], refusal["partition"], refusal["request_id"]) == (
        "nimbus-login",
        "127.0.0.1",
        refused.headers["x-request-id"],
    )
    assert (bad_key["key_id"], bad_key["client"]) == ("abc", "127.0.0.1")
    assert not any(secret in log for secret in [PASSWORD, "hunter2", "confidential", weir.key.split("_")[2]])


def test_a_live_backup_restores(weir, tmp_path):
    weir.set_up().publish("kept")
    weir.command("backup", str(tmp_path / "backup.db"))
    assert "exists" in weir.command("backup", str(tmp_path / "backup.db"), check=False)
    weir.publish("later")
    weir.kill()
    for file in weir.folder.glob("weir.db*"):
        file.unlink()
    shutil.copy(tmp_path / "backup.db", weir.folder / "weir.db")
    assert [message["sessionId"] for message in weir.serve().search()] == ["kept"]


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_callers_text_cannot_forge_a_field_or_a_line(start, form):
    weir = start(Log__Format=form).serve()
    weir.call("/api/agent/catalog", key='weir_a" client="x\t_b')
    line = until(lambda: next((line for line in weir.log.read_text().splitlines() if "bad key" in line), None))
    assert r'"a\" client=\"x\t"' in line


def test_a_log_that_nobody_reads_holds_up_no_request_and_its_drops_are_counted(weir):
    weir.set_up().kill()
    weir.process = subprocess.Popen([BINARY], env=weir.env, stderr=subprocess.PIPE)
    until(lambda: weir.call("/ready").status == 200)

    def flood():
        with socket.create_connection(("127.0.0.1", weir.port)) as stream:
            stream.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n" * 999 + b"GET / HTTP/1.0\r\n\r\n")
            while stream.recv(1 << 16):
                pass
        return "weir_log_lines_dropped_total 0" not in weir.call("/metrics", key=weir.token).text

    until(flood, seconds=120)
    assert re.search(r"weir_log_lines_dropped_total [1-9]", weir.call("/metrics", key=weir.token).text)
