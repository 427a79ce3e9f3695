import re
import shutil
import subprocess
from pathlib import Path

import pytest
from processes import EMAIL, sign_in, until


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


def test_a_key_is_revoked_by_the_whole_of_it(weir):
    weir.set_up().command("key", "revoke", weir.key)
    until(lambda: weir.publish("s").status == 401)


def test_an_export_is_applied_to_another_installation(weir_on_each_database, start, tmp_path):
    exported = weir_on_each_database.set_up().command("export")
    file = tmp_path / "weir.json"
    file.write_bytes(f"\ufeff// Production\n{exported}".replace("\n", "\r\n").encode())
    other = start()
    assert "Create the endpoint billing" in other.command("apply", file, "--dry-run")
    assert not (other.folder / "weir.db").exists()
    other.command("apply", file)
    assert other.command("export") == exported


@pytest.mark.parametrize("command", ["export", "migrate", "user list", f"user reset-password {EMAIL}", "key list"])
def test_a_command_that_needs_data_refuses_the_wrong_folder_and_makes_no_database(weir, command):
    assert "There is no database" in weir.command(*command.split(), check=False)
    assert not (weir.folder / "weir.db").exists()


def test_a_command_that_creates_a_database_says_so(weir_on_each_database):
    weir = weir_on_each_database
    command = [weir.binary, "key", "create", "--agent", "billing"]
    errors = [subprocess.run(command, env=weir.env, capture_output=True, text=True, check=True).stderr for _ in "12"]
    assert [error.lower().count("creating a new") for error in errors] == [1, 0]


def test_a_server_that_creates_a_database_says_so(weir_on_each_database):
    weir = weir_on_each_database.serve()
    weir.kill()
    assert weir.serve().log.read_text().count("creating a new database") == 1


def test_a_settings_file_that_is_not_read_is_pointed_out(weir, tmp_path):
    (tmp_path / "weir.toml").write_text("")
    commands = [[weir.binary, *options, "config"] for options in ([], ["--config", "weir.toml"])]
    runs = [
        subprocess.run(it, env=weir.env, cwd=tmp_path, capture_output=True, text=True, check=True) for it in commands
    ]
    assert ["read only with --config weir.toml" in run.stderr for run in runs] == [True, False]


def test_only_migrate_upgrades_an_older_database(weir, tmp_path):
    older = Path(__file__).parent.parent / "data/format-1/sqlite.db"
    shutil.copy(older, weir.folder / "weir.db")
    (tmp_path / "weir.json").write_text("{}")
    for command in [["apply", tmp_path / "weir.json", "--dry-run"], ["export"], ["user", "list"]]:
        assert "weir migrate" in weir.command(*command, check=False)
    assert (weir.folder / "weir.db").read_bytes() == older.read_bytes()
    assert weir.command("migrate") == "Upgraded the database."
    assert "endpoints" in weir.command("export")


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


def test_a_command_removes_the_rule_that_shuts_an_owner_out(weir_on_each_database):
    weir = weir_on_each_database.set_up()
    rule = {"network": "127.0.0.2", "action": "block", "reason": "a slip"}
    assert weir.call("/api/admin/address-rules/slip", rule, key=weir.token, method="PUT").status == 200
    assert weir.call("/account/login", source="127.0.0.2").status == 403
    assert weir.command("address-rule", "list") == 'slip\tblock\t127.0.0.2/32\t"a slip"'
    weir.command("address-rule", "remove", "slip")
    until(lambda: weir.call("/account/login", source="127.0.0.2").status == 200)


def test_a_second_server_asks_whether_weir_is_already_running(weir):
    assert "If Weir is not already running there" in weir.serve().command("serve", check=False)


def test_a_mistyped_email_is_repeated_with_the_command_that_lists_users(weir):
    weir.command("user", "add", EMAIL, "--role", "owner")
    error = weir.command("token", "create", "--user", "ownr@example.com", "--client", "test", check=False)
    assert '"ownr@example.com". `weir user list`' in error
