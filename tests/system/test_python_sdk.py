import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import ROOT, TYPE, until

EVENTS = Path(os.environ.get("WEIR_EVENTS", ROOT / "tests/data/events.jsonl"))

AGENT = """
import pathlib, sys, time
from weir_agent import Agent

agent = Agent(sys.argv[1], sys.argv[2], concurrency=2, lease_seconds=2)

@agent.on("order.placed")
def handle(message):
    if message.json() == "slow":
        while not pathlib.Path("finish").exists():
            time.sleep(0.01)
    else:
        1 / message.json()

for payload in [1, 0, "slow"]:
    agent.client.publish("order.placed", payload, session_id=str(payload))
agent.run()
"""


def test_an_agent_installed_from_its_wheel_settles_renews_and_stops_cleanly(weir, tmp_path):
    source = shutil.copytree(ROOT / "sdk/python", tmp_path / "source")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "-w", tmp_path, source], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", tmp_path / "site", *tmp_path.glob("*.whl")],
        check=True,
    )
    assert (tmp_path / "site/weir_agent/py.typed").exists()
    weir.env["RateLimiting__Enabled"] = "false"
    weir.set_up()

    agent = subprocess.Popen(
        [sys.executable, "-c", AGENT, weir.url, weir.key], cwd=tmp_path, env={"PYTHONPATH": tmp_path / "site"}
    )
    try:
        [failed] = until(lambda: weir.search(status=["failed"], eventTypeId=[TYPE]))
        assert (
            failed["errorContent"]["errorType"] == "ZeroDivisionError"
            and "Traceback" in failed["errorContent"]["errorText"]
        )
        [slow] = until(lambda: weir.search(sessionId="slow", status=["processing"]))
        until(lambda: weir.search(sessionId="slow")[0]["dueAt"] != slow["dueAt"])
        assert weir.search(sessionId="slow")[0]["messageId"] == slow["messageId"]

        agent.send_signal(signal.SIGTERM)
        (tmp_path / "finish").touch()
        assert (agent.wait(15), weir.counts()["completed"]) == (0, 2)
    finally:
        agent.kill()


@pytest.fixture
def sdk(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "sdk/python/src")
    return importlib.import_module("weir_agent")


def test_an_agent_holds_one_poll_and_still_works_on_many_at_once(weir, sdk):
    weir.set_up()
    agent, all_working = sdk.Agent(weir.url, weir.key, concurrency=50), threading.Barrier(31, timeout=60)
    agent.on(TYPE)(lambda _: all_working.wait())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent.run)
        try:
            agent.client.publish_batch([sdk.Event(TYPE, n) for n in range(30)])
            all_working.wait()
            until(lambda: weir.counts()["completed"] == 30)
            assert until(weir.polls) == 1
        finally:
            agent.stop()
        running.result()


@pytest.mark.parametrize("batch", [1, 50])
def test_the_client_takes_events_through_a_failure_and_a_resubmit(weir_on_each_database, sdk, batch):
    weir = weir_on_each_database.set_up()
    client = sdk.Client(weir.url, weir.key)
    lines = map(json.loads, EVENTS.read_text().splitlines())
    events = [sdk.Event(f"sample.{line['eventTypeId']}", line["payload"]) for line in lines]

    def work_off(failure):
        payloads = []
        while len(payloads) < len(events):
            if batch == 1:
                messages = [client.receive()]
                client.fail(messages[0], failure.error_type, failure.error_text) if failure else client.complete(
                    *messages
                )
            else:
                messages = client.receive_batch(batch)
                assert client.settle_batch((message, failure) for message in messages) == [None] * len(messages)
            payloads += [message.json() for message in messages]
        return payloads

    for event_type in {event.event_type for event in events}:
        client.define(event_type, {"type": "object"})
        client.subscribe(event_type)
    for at in range(0, len(events), batch):
        if batch == 1:
            client.publish(events[at].event_type, events[at].payload)
        else:
            client.publish_batch(events[at : at + batch])
    assert work_off(sdk.Failure("Timeout", "Timed out")) == [event.payload for event in events]
    [group] = weir.call("/api/failure-groups", key=weir.token).json["groups"]
    weir.call(f"/api/failure-groups/{group['id']}/resubmit", {"reason": "fixed"}, key=weir.token)
    assert work_off(None) == [event.payload for event in events]
    assert weir.counts()["completed"] == len(events)
