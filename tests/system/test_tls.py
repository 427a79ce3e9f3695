"""Weir's own TLS: from files, and from pebble, which stands in for an ACME authority."""

import asyncio
import contextlib
import importlib
import json
import re
import shutil
import socket
import ssl
import subprocess
import time

import pytest
from processes import ROOT, TRUSTING, TYPE, call, free_port, make_certificate, sign_in, until


def served(weir, context=TRUSTING):
    plain = socket.create_connection(("127.0.0.1", weir.port), timeout=10)
    with plain, context.wrap_socket(plain, server_hostname="localhost") as stream:
        return stream.getpeercert(binary_form=True)


def report(weir):
    return weir.call("/api/admin/security", key=weir.token).json["certificate"]


@pytest.fixture
def secured(start, tmp_path):
    certificate, key = make_certificate(tmp_path / "first")
    return start(Server__Tls__Certificate=certificate, Server__Tls__Key=key, RateLimiting__Enabled="false")


def test_https_has_secure_cookies_and_a_healthcheck(secured):
    answer = sign_in(secured.set_up().port, tls=TRUSTING)
    assert all(re.match("__Host-.*Secure", cookie) for cookie in answer.headers.get_all("Set-Cookie"))
    assert "max-age" in answer.headers["Strict-Transport-Security"]
    assert secured.command("healthcheck") == ""


def test_new_files_are_served_once_they_fit_each_other(secured, tmp_path):
    first = served(secured.set_up())
    certificate, key = make_certificate(tmp_path / "second", days=90)
    shutil.copy(certificate, secured.env["Server__Tls__Certificate"])
    assert "not that of" in until(lambda: report(secured)["problem"])
    assert served(secured) == first
    shutil.copy(key, secured.env["Server__Tls__Key"])
    until(lambda: served(secured, ssl.create_default_context(cafile=certificate)))
    metrics = secured.call("/metrics", key=secured.token).text
    expiry = int(re.search(r"^weir_tls_certificate_expiry_timestamp_seconds (\d+)", metrics, re.MULTILINE)[1])
    assert (expiry, report(secured)["problem"]) == (pytest.approx(time.time() + 90 * 86400, abs=600), None)


def test_a_missing_file_stops_the_start_and_names_its_setting(secured):
    secured.env["Server__Tls__Key"] += ".missing"
    assert "Server:Tls:Key" in secured.command("serve", check=False)


def test_the_plain_port_redirects_to_the_public_url_whatever_the_host(secured):
    plain = free_port()
    secured.env |= {"Server__Tls__RedirectFrom": f"127.0.0.1:{plain}", "Server__PublicUrl": "https://example.com/w"}
    secured.serve()
    for path in ["/failures?x=1", "/w/failures?x=1"]:
        answer = call(plain, path, headers={"Host": "example.net"})
        assert (answer.status, answer.headers["Location"]) == (308, "https://example.com/w/failures?x=1")


def test_the_python_clients_speak_https(secured, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "sdk/python/src")
    monkeypatch.setenv("SSL_CERT_FILE", secured.env["Server__Tls__Certificate"])
    sdk = importlib.import_module("weir_agent")
    url = f"https://localhost:{secured.set_up().port}"
    sdk.Client(url, secured.key).publish(TYPE, "x" * 500_000)
    assert len(asyncio.run(sdk.AsyncClient(url, secured.key).receive()).json()) == 500_000


class Authority:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.management_port = free_port()
        self.certificate, self.key = make_certificate(folder / "pebble")
        self.settings = {
            "Server__PublicUrl": "https://localhost",
            "Server__Tls__Acme__Enabled": "true",
            "Server__Tls__Acme__Directory": f"https://127.0.0.1:{self.port}/dir",
            "Server__Tls__Acme__RootCertificate": self.certificate,
            "Server__Tls__Acme__Email": "ops@example.com",
            "RateLimiting__Enabled": "false",
        }

    @contextlib.contextmanager
    def running(self, validating_port, life_seconds=86400):
        """Yields a context that trusts what it issues."""
        config = {
            "listenAddress": f"127.0.0.1:{self.port}",
            "managementListenAddress": f"127.0.0.1:{self.management_port}",
            "certificate": self.certificate,
            "privateKey": self.key,
            "tlsPort": validating_port,
            "certificateValidityPeriod": life_seconds,
        }
        (self.folder / "pebble.json").write_text(json.dumps({"pebble": config}))
        command = [shutil.which("pebble"), "-config", self.folder / "pebble.json"]
        with subprocess.Popen(command, env={"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}) as pebble:
            try:
                root = until(lambda: call(self.management_port, "/roots/0", tls=TRUSTING).text)
                yield ssl.create_default_context(cadata=root)
            finally:
                pebble.kill()


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def test_a_certificate_is_issued_and_renewed_before_it_expires(start, authority):
    weir = start(**authority.settings)
    with authority.running(weir.port, life_seconds=15) as trusting:
        weir.serve()
        first = until(lambda: served(weir, trusting), pause=0.1)
        while served(weir, trusting) == first:
            time.sleep(0.1)


def test_replicas_share_one_certificate_whichever_is_validated(start, authority, postgres):
    url = postgres.new_database()
    ordering, validated = [start(**authority.settings, Database__Url=url) for _ in range(2)]
    with authority.running(validated.port) as trusting:
        ordering.serve()
        validated.serve()
        assert len({until(lambda it=it: served(it, trusting), pause=0.1) for it in [ordering, validated]}) == 1
    issued = served(ordering)
    ordering.kill()
    assert served(ordering.serve()) == issued


def test_an_authority_that_is_down_is_reported_and_tried_again(start, authority):
    weir = start(**authority.settings).set_up()
    assert "The last order failed" in until(lambda: report(weir)["problem"])
    assert weir.command("healthcheck") == ""
    with authority.running(weir.port) as trusting:
        until(lambda: served(weir, trusting), pause=0.1)
    assert report(weir)["problem"] is None


def test_a_validation_that_fails_says_why(start, authority):
    weir = start(**authority.settings)
    with authority.running(free_port()):
        secured = weir.set_up()
        assert "port 443 must lead straight to Weir" in until(lambda: report(secured)["problem"], pause=0.1)
