import shutil
import signal
import subprocess
import sys

from processes import ROOT, TYPE, until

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
