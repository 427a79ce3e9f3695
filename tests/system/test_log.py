"""What a real process writes to its log."""

import json
import re
import socket
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest
from processes import BINARY, EMAIL, PASSWORD, sign_in, until


def send_many(weir, heads):
    """Sends requests down one connection without waiting for their answers, and then reads them all."""
    with socket.create_connection(("127.0.0.1", weir.port)) as stream:
        stream.sendall(
            "".join(f"{head}\r\nHost: x\r\n\r\n" for head in heads).encode() + b"GET /alive HTTP/1.0\r\n\r\n"
        )
        while stream.recv(1 << 16):
            pass


@pytest.fixture
def logged(start):
    """The log of a publish, a sign-in, a refused sign-in and a bad key."""
    weir = start(
        Log__Format="json",
        RUST_LOG="trace,sqlx=trace,hyper=trace,tower_sessions=trace",
        RateLimiting__Login__PermitLimit="1",
    ).set_up()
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


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_callers_text_cannot_forge_a_field_or_a_line(start, form):
    weir = start(Log__Format=form).serve()
    weir.call("/api/agent/catalog", key='weir_a" client="x\t_b')
    line = until(lambda: next((line for line in weir.log.read_text().splitlines() if "bad key" in line), None))
    assert r'"a\" client=\"x\t"' in line


def test_a_log_that_nobody_reads_holds_up_no_request_and_its_drops_are_counted(weir):
    weir.set_up().kill()
    # Only at this level does every request have a line.
    weir.process = subprocess.Popen([BINARY], env={**weir.env, "Log__Level": "debug"}, stderr=subprocess.PIPE)
    until(lambda: weir.call("/ready").status == 200)

    def flood():
        send_many(weir, ["GET /alive HTTP/1.1"] * 1_000)
        return "weir_log_lines_dropped_total 0" not in weir.call("/metrics", key=weir.token).text

    until(flood, seconds=120)
    assert re.search(r"weir_log_lines_dropped_total [1-9]", weir.call("/metrics", key=weir.token).text)


def test_a_line_names_its_route_its_caller_and_its_trace(start):
    weir = start(Log__Format="json", Log__Level="debug").set_up()
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    answer = weir.publish("s", headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
    [line] = until(lambda: lines_with("trace_id", weir.log.read_text()))
    wanted = {"route": "/api/agent/publish", "caller": "agent:billing", "trace_id": trace, "status": 200}
    assert line.items() >= {**wanted, "request_id": answer.headers["x-request-id"]}.items()


def log_after_stopping(weir):
    weir.process.terminate()
    weir.process.wait()
    return weir.log.read_text()


@pytest.mark.parametrize(
    ("field", "head"),
    [
        ("partition", "GET / HTTP/1.1\r\nX-Forwarded-For: 10.0.0.{}"),
        ("key_id", "GET /api/overview HTTP/1.1\r\nAuthorization: Bearer weir_{}_x"),
    ],
)
def test_the_log_accounts_for_a_flood_in_a_bounded_number_of_lines(start, field, head):
    settings = {"UiRateLimiting__PermitLimit": "1", "RateLimiting__TrustForwardedForHeader": "true"}
    weir = start(Log__Format="json", **settings).set_up()
    for _ in range(6):
        send_many(weir, [head.format(n % 5) for n in range(500)])
    lines = lines_with(field, log_after_stopping(weir))
    admitted = 5 if field == "partition" else 0
    assert sum(line.get("count", 1) for line in lines) == 3_000 - admitted
    # A line is stamped a moment after it is counted, which may be in the next second.
    assert max(Counter(line["timestamp"][:19] for line in lines if "count" not in line).values()) <= 101
    assert any("count" in line for line in lines)


def test_a_flood_of_pages_does_not_hide_refused_sign_ins(start):
    weir = start(Log__Format="json", RateLimiting__Login__PermitLimit="1").set_up()
    sign_in(weir.port, source="127.0.0.2")
    send_many(weir, ["GET / HTTP/1.1"] * 1_000)
    sign_in(weir.port, source="127.0.0.2")
    [refusal] = [line for line in lines_with("policy", log_after_stopping(weir)) if line["policy"] == "nimbus-login"]
    assert refusal["partition"] == "127.0.0.2"


def test_groups_jobs_alerts_and_changes_are_logged_without_what_people_wrote(weir_on_each_database):
    weir = weir_on_each_database
    weir.env["Log__Format"] = "json"
    weir.set_up().publish("s")
    weir.settle(weir.agent("receive").json, "confidential error")
    until(lambda: "alert opened" in weir.log.read_text())
    [group] = weir.call("/api/failure-groups", key=weir.token).json["groups"]
    weir.call(f"/api/failure-groups/{group['id']}/skip", {"reason": "confidential reason"}, key=weir.token)
    for limit in [0, 7]:
        weir.call("/api/admin/limits/nimbus-login", {"permitLimit": limit}, key=weir.token, method="PUT")
    until(lambda: "alert resolved" in weir.log.read_text())

    log = weir.log.read_text()
    assert [line["group"] for line in lines_with("group", log)] == [group["id"]]
    assert [line["state"] for line in lines_with("job", log)] == ["running", "completed"]
    assert [line["message"] for line in lines_with("alert", log)] == ["alert opened", "alert resolved"]
    changes = [(line["actor"], line["change"]) for line in lines_with("change", log) if "nimbus" in line["change"]]
    assert changes == [(EMAIL, "Set the limit of nimbus-login to 7, of the configured 50")]
    assert "confidential" not in log
