import json
import re
import shutil
import socket
import subprocess
from types import SimpleNamespace

import pytest
from processes import BINARY, EMAIL, PASSWORD, sign_in, until


def test_a_first_start_prints_a_setup_link(weir):
    link = re.search(r"/account/setup\?token=\w+", weir.serve().log.read_text())
    assert weir.call(link[0]).status == 200


def test_the_healthcheck_passes_only_while_a_server_answers(weir):
    assert "does not answer" in weir.command("healthcheck", check=False)
    weir.serve()
    assert weir.command("healthcheck") == ""


def test_config_prints_the_settings(weir):
    assert "Server:Listen = 127.0.0.1" in weir.command("config")


def test_completions_know_the_subcommands(weir):
    assert "reset-mfa" in weir.command("completions", "bash")


def test_a_bad_setting_stops_the_start(start):
    assert "Did you mean Lockout:DurationSeconds?" in start(Lockout__Duration="5").command("serve", check=False)


def test_a_running_server_sees_a_command_create_and_revoke_a_key(weir_on_each_database):
    weir = weir_on_each_database.set_up()
    key = weir.command("key", "create", "--agent", "mail")
    until(lambda: weir.call("/api/agent/catalog", key=key).status == 200)
    weir.command("key", "revoke", key.split("_")[1])
    until(lambda: weir.call("/api/agent/catalog", key=key).status == 401)


def test_a_running_server_sees_a_command_unlock_a_user(weir_on_each_database):
    weir = weir_on_each_database.set_up()
    for _ in range(5):
        sign_in(weir.port, "guess")
    assert weir.command("user", "list") == f"{EMAIL}\towner\tlocked"
    weir.command("user", "unlock", EMAIL)
    assert sign_in(weir.port).status == 303


@pytest.fixture
def logged(start):
    """The log of a publish, a sign-in, a refused sign-in and a bad key."""
    weir = start(Log__Format="json", Log__Level="debug", RateLimiting__Login__PermitLimit="1").set_up()
    weir.publish("s", '"confidential"')
    sign_in(weir.port)
    refused = sign_in(weir.port)
    weir.call("/api/agent/catalog", key="weir_abc_hunter2")
    until(lambda: "bad key" in weir.log.read_text())
    return SimpleNamespace(text=weir.log.read_text(), refused=refused, key=weir.key)


def lines_with(field, log):
    lines = [json.loads(line) for line in log.splitlines()]
    return [line for line in lines if field in line]


def test_the_log_names_each_refusal_once(logged):
    [refusal] = lines_with("policy", logged.text)
    assert refusal["policy"] == "nimbus-login"
    assert refusal["partition"] == "127.0.0.1"
    assert refusal["request_id"] == logged.refused.headers["x-request-id"]


def test_the_log_names_each_bad_key_once(logged):
    [bad_key] = lines_with("key_id", logged.text)
    assert bad_key["key_id"] == "abc"
    assert bad_key["client"] == "127.0.0.1"


def test_the_log_holds_no_secret(logged):
    for secret in [PASSWORD, "hunter2", "confidential", logged.key.split("_")[2]]:
        assert secret not in logged.text


def test_a_backup_overwrites_no_file(weir, tmp_path):
    weir.set_up().command("backup", str(tmp_path / "backup.db"))
    assert "exists" in weir.command("backup", str(tmp_path / "backup.db"), check=False)


def test_a_backups_name_is_never_read_as_a_uri(weir, tmp_path, monkeypatch):
    weir.set_up()
    monkeypatch.chdir(tmp_path)
    weir.command("backup", "file:backup.db")
    assert (tmp_path / "file:backup.db").stat().st_size > 0


def test_a_key_is_revoked_by_the_whole_of_it(weir):
    weir.set_up().command("key", "revoke", weir.key)
    until(lambda: weir.publish("s").status == 401)


def test_a_live_backup_restores(weir, tmp_path):
    weir.set_up().publish("kept")
    weir.command("backup", str(tmp_path / "backup.db"))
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


def test_an_export_is_applied_to_another_installation(weir_on_each_database, start, tmp_path):
    exported = weir_on_each_database.set_up().command("export")
    file = tmp_path / "weir.json"
    file.write_bytes(f"\ufeff// Production\n{exported}".replace("\n", "\r\n").encode())
    other = start()
    assert "Create the endpoint billing" in other.command("apply", file, "--dry-run")
    assert "billing" not in other.command("export")
    other.command("apply", file)
    assert other.command("export") == exported


def test_an_export_in_the_wrong_folder_is_refused_and_makes_no_database(weir):
    assert "There is no database" in weir.command("export", check=False)
    assert not (weir.folder / "weir.db").exists()


def test_a_backup_to_a_folder_says_to_name_a_file_and_leaves_nothing(weir, tmp_path):
    weir.command("user", "list")
    assert "Name a file" in weir.command("backup", f"{tmp_path}/backups/", check=False)
    assert not list(tmp_path.glob("backups*"))


@pytest.mark.parametrize("command", [["user", "list"], ["copy", "--to", "postgres://127.0.0.1:1/unused"]])
def test_a_file_that_is_no_database_is_said_to_be_damaged(weir, command):
    (weir.folder / "weir.db").write_bytes(b"\x1f\x8b" * 4096)
    assert "is damaged" in weir.command(*command, check=False)


def test_a_missing_postgres_database_is_named_as_the_problem(start, postgres):
    weir = start(Database__Url=postgres.url("missing"))
    assert "no such database" in weir.command("user", "list", check=False)


def test_the_list_of_keys_tells_a_rotated_one_from_its_successor(weir):
    old = weir.set_up().key.split("_")[1]
    weir.call(f"/api/admin/keys/{old}/rotate", {"overlapHours": 0}, key=weir.token)
    replaced = [line.split()[0] for line in weir.command("key", "list").splitlines() if "replaced by" in line]
    assert replaced == [old]
