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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which the SDK has been installed from its wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(ROOT / "sdk/python", folder / "source")
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "wheel", "-q", "-w", folder, source], check=True)
    subprocess.run([*pip, "install", "-q", "--target", folder / "site", *folder.glob("*.whl")], check=True)
    return folder / "site"


@pytest.fixture
def installed_agent(weir, site, tmp_path):
    weir.env["RateLimiting__Enabled"] = "false"
    weir.set_up()
    agent = subprocess.Popen([sys.executable, "-c", AGENT, weir.url, weir.key], cwd=tmp_path, env={"PYTHONPATH": site})
    yield agent
    agent.kill()


def test_the_wheel_is_marked_as_typed(site):
    assert (site / "weir_agent/py.typed").exists()


def test_an_agent_reports_an_exception_with_its_traceback(weir, installed_agent):
    [failed] = until(lambda: weir.search(status=["failed"], eventTypeId=[TYPE]))
    assert failed["errorContent"]["errorType"] == "ZeroDivisionError"
    assert "Traceback" in failed["errorContent"]["errorText"]


def test_an_agent_renews_the_lease_of_slow_work(weir, installed_agent):
    [slow] = until(lambda: weir.search(sessionId="slow", status=["processing"]))
    until(lambda: weir.search(sessionId="slow")[0]["dueAt"] != slow["dueAt"])
    assert weir.search(sessionId="slow")[0]["messageId"] == slow["messageId"]


def test_an_agent_finishes_its_work_on_sigterm(weir, installed_agent, tmp_path):
    until(lambda: weir.search(sessionId="slow", status=["processing"]))
    installed_agent.send_signal(signal.SIGTERM)
    (tmp_path / "finish").touch()
    assert installed_agent.wait(15) == 0
    assert weir.counts()["completed"] == 2


@pytest.fixture
def sdk(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "sdk/python/src")
    return importlib.import_module("weir_agent")


def test_an_agent_holds_one_poll_and_still_works_on_many_at_once(weir, sdk):
    weir.set_up()
    agent = sdk.Agent(weir.url, weir.key, concurrency=50)
    all_working = threading.Barrier(31, timeout=60)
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
                if failure:
                    client.fail(messages[0], failure.error_type, failure.error_text)
                else:
                    client.complete(messages[0])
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
