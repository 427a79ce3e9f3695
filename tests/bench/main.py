"""Each benchmark starts its own servers on loopback, and stops by itself."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import edge
import queue_speed
import siege
from processes import Weir

BENCHMARKS = {
    "idle": edge.idle,
    "flood": edge.flood,
    "limiters": edge.limiter_cost,
    "addresses": edge.addresses,
    "circuits": edge.circuits,
    "cycle": queue_speed.cycle,
    "wake": queue_speed.wake,
    "scale": queue_speed.scale,
    "siege": siege.siege,
}

for name in sys.argv[1:] or BENCHMARKS:
    with ExitStack() as cleanup:
        print(f"== {name}")

        def make(cleanup=cleanup, **settings):
            weir = Weir(Path(cleanup.enter_context(tempfile.TemporaryDirectory())), **settings)
            cleanup.callback(weir.kill)
            return weir

        BENCHMARKS[name](make)
