"""What the edge costs, and what it holds in memory."""

import os
import re
import socket
import subprocess
import time
from statistics import median

from processes import free_port, open_circuit, read_until, until
from tools import SERVER_CORE, TRUST, UNLIMITED, cpu_seconds, in_turn, mebibytes, wrk


def idle(make):
    weir = make().set_up()
    starts = []
    for _ in range(7):
        weir.kill()
        began = time.perf_counter()
        weir.serve(SERVER_CORE)
        starts.append(time.perf_counter() - began)
    time.sleep(2)
    print(f"ready in {median(starts) * 1000:.0f} ms; idle at {mebibytes(weir):.1f} MiB")

    # A file that has just been written is cached in large pieces, and a process maps the whole of each that it touches.
    weir.kill()
    with open(os.environ["WEIR_BIN"], "rb") as binary:
        os.fsync(binary.fileno())
        os.posix_fadvise(binary.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    weir.serve(SERVER_CORE)
    time.sleep(2)
    own = mebibytes(weir, "RssAnon")
    print(f"with the binary read from disk, idle at {mebibytes(weir):.1f} MiB, of which {own:.1f} are not files")


def flood(make):
    weir = make().serve(SERVER_CORE)
    port = free_port()
    limit = f"limit_req_zone $binary_remote_addr zone=z:1m rate=300r/m; server {{ listen 127.0.0.1:{port}; location / {{ limit_req zone=z; empty_gif; }} }}"
    (weir.folder / "nginx.conf").write_text(
        f"daemon off; pid pid; events {{}} http {{ access_log off; keepalive_requests 1000000; limit_req_status 429; {limit} }}"
    )
    refused = []

    def ours():
        rate, _, refusals = wrk(weir.url, 1)
        refused.append(refusals)
        return rate

    with subprocess.Popen([*SERVER_CORE, "nginx", "-p", weir.folder, "-c", "nginx.conf", "-e", "refusals"]) as nginx:
        try:
            until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
            print("Weir against nginx:", in_turn(21, ours, lambda: wrk(f"http://127.0.0.1:{port}", 1)[0]))
        finally:
            nginx.terminate()
    # The last summary follows a second after the last refusal.
    time.sleep(2)
    log = weir.log.read_text()
    counts = [int(count or 1) for count in re.findall(r"request refused.*?(?: count=(\d+))?$", log, re.MULTILINE)]
    print(
        f"{len(counts)} lines account for {sum(counts)} refusals, and wrk read {sum(refused)}; {log.count('dropped')} drops"
    )


def limiter_cost(make):
    """A route that is behind both the edge and a named policy."""
    roomy = {"UiRateLimiting__PermitLimit": "1000000", "RateLimiting__Search__PermitLimit": "1000000"}

    def rate(settings):
        weir = make(**settings).set_up(SERVER_CORE)
        cookie = weir.cookie()
        return lambda: wrk(f"{weir.url}/messages", 1, "-H", f"Cookie: {cookie}")[0]

    print("on against off:", in_turn(21, rate(roomy), rate(UNLIMITED)))


def addresses(make):
    weir = make(**TRUST, UiRateLimiting__WindowSeconds="3600", Log__Level="error").serve(SERVER_CORE)
    script = weir.folder / "rotate.lua"
    before = mebibytes(weir)
    sent = 0
    for block in range(10, 30):
        header = f'string.format("{block}.%d.%d.%d", math.floor(n / 65536), math.floor(n / 256) % 256, n % 256)'
        script.write_text(
            f'n = 0 function request() n = n + 1 return wrk.format("GET", "/", {{["X-Forwarded-For"] = {header}}}) end'
        )
        if (sent := sent + wrk(weir.url, 5, "-s", script)[1]) >= 1_000_000:
            break
    cpu = cpu_seconds(weir)
    time.sleep(10)
    print(
        f"{sent} addresses: +{mebibytes(weir, 'VmHWM') - before:.1f} MiB at the peak; then {(cpu_seconds(weir) - cpu) * 10:.1f}% CPU"
    )


def circuits(make):
    weir = make(**UNLIMITED, CircuitLimits__MaxActiveCircuits="6000", CircuitLimits__MaxPerUser="6000").set_up(
        SERVER_CORE
    )
    cookie = weir.cookie()
    for session in range(50):
        weir.publish(f"order-{session}")

    def watch():
        circuit = open_circuit(weir.port, cookie, "/messages")
        read_until(circuit, b'"}]}')
        return circuit

    held = [watch() for _ in range(20)]
    before = mebibytes(weir)
    held += [watch() for _ in range(5_000)]
    began = time.perf_counter()
    weir.publish("the-change")
    for circuit in held:
        assert re.search(b"the-change", read_until(circuit, b'"}]}'))
    print(
        f"{len(held)} circuits saw a change in {time.perf_counter() - began:.2f} s; {(mebibytes(weir) - before) * 1024 / 5_000:.1f} KiB each"
    )
    for circuit in held:
        circuit.close()
