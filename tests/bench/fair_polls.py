"""How soon work arrives at the default limits, when there are more workers than places."""

import importlib.util
import logging
import random
import subprocess
import sys
import threading
import time

from processes import ROOT, TYPE, until
from tools import MANY_ADMIN_CALLS, SERVER_CORE, percentile

RELEASE = "5d21509"


def sdks(folder):
    """The Python SDK as it was released, and as it is."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "sdk/python"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    logging.getLogger("weir_agent").setLevel(logging.ERROR)
    for name, root in [("released", folder), ("present", ROOT)]:
        spec = importlib.util.spec_from_file_location(name, root / "sdk/python/src/weir_agent/__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
        yield name, sys.modules[name]


def measure(make, sdk, workers, busy_endpoints, messages):
    """`workers` has an endpoint for each worker, and each of those is an agent of its own."""
    weir = make(**MANY_ADMIN_CALLS).set_up(SERVER_CORE)
    delays = []
    agents = []
    keys = {endpoint: weir.new_key(endpoint) for endpoint in set(workers)}
    for endpoint in keys:
        weir.agent("event-types", {"eventTypeId": f"{TYPE}.{endpoint}", "jsonSchema": {}})
    for endpoint in workers:
        agent = sdk.Agent(weir.url, keys[endpoint])
        agent.on(f"{TYPE}.{endpoint}")(lambda message: delays.append(time.time() - message.json()))
        agents.append(agent)
        threading.Thread(target=agent.run, daemon=True).start()
        time.sleep(0.01)
    time.sleep(3)

    def polls():
        lines = weir.call("/metrics", key=weir.token).text.splitlines()
        return sum(int(line.split()[-1]) for line in lines if "/api/agent/receive" in line)

    moments = random.Random(1)
    polls_before = polls()
    began = time.time()
    for _ in range(messages):
        weir.agent("publish", {"eventTypeId": f"{TYPE}.{moments.choice(busy_endpoints)}", "payload": str(time.time())})
        time.sleep(moments.uniform(0, 0.2))
    rate = (polls() - polls_before) / (time.time() - began)
    until(lambda: len(delays) == messages)
    for agent in agents:
        agent.stop()
    weir.kill()
    return f"all {messages} arrived, p99 {percentile(delays, 0.99) * 1000:.0f} ms; {rate:.0f} polls a second"


def fair_polls(make):
    many = [f"endpoint{n}" for n in range(100)]
    for name, sdk in sdks(make().folder):
        print(f"{name} SDK, beside 100 idle workers:", measure(make, sdk, ["idle"] * 100 + ["busy"], ["busy"], 200))
        print(f"{name} SDK, 100 endpoints:", measure(make, sdk, many, many, 200))
