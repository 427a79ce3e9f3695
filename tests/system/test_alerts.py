"""Alerts from real processes, to receivers that are not ours."""

import email
import email.policy
import http.server
import json
import re
import subprocess
import threading

import pytest
from aiosmtpd.controller import Controller
from processes import ROOT, free_port, make_certificate, until
from standardwebhooks import Webhook

RULES = ROOT / "infra/prometheus-rules.yaml"


@pytest.fixture
def hook():
    """Keeps each call's headers and body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.calls.append((dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.calls = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


@pytest.fixture
def mailbox(start):
    """A Weir, and the list of what its mail server has received."""
    received = []

    class Handler:
        async def handle_DATA(self, _server, _session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port())
    server.start()
    yield start(Smtp__Url=f"smtp://127.0.0.1:{server.port}", Smtp__From="Weir <weir@example.com>").set_up(), received
    server.stop()


def put(weir, path, body):
    answer = weir.call(f"/api/admin/{path}", body, key=weir.token, method="PUT")
    assert answer.status == 200, answer.text
    return answer.json


def test_an_alert_opens_and_resolves_once_across_a_kill(weir_on_each_database, hook):
    weir = weir_on_each_database.set_up()
    channel = put(weir, "alert-channels/hook", {"kind": "webhook", "url": f"http://127.0.0.1:{hook.server_port}"})
    put(weir, "alert-rules/old", {"when": "backlog_age", "seconds": 1, "endpoints": ["billing"], "channels": ["hook"]})
    weir.publish("s")
    deliveries = "/api/admin/alert-channels/hook"
    until(lambda: hook.calls)
    until(
        lambda: [it["state"] for it in weir.call(deliveries, key=weir.token).json["deliveries"]] == ["delivered"],
        pause=0.2,
    )
    weir.kill()
    weir.serve().settle(weir.agent("receive").json)
    until(lambda: len(hook.calls) >= 2)
    verified = [Webhook(channel["signingSecret"]).verify(body, headers) for headers, body in hook.calls]
    assert [body["type"] for body in verified] == ["alert.opened", "alert.resolved"]
    assert verified[0]["data"]["id"] == verified[1]["data"]["id"]


def test_a_pagerduty_incident_is_acknowledged_and_resolved_across_a_kill(weir_on_each_database, hook):
    weir = weir_on_each_database.set_up()
    url = f"http://127.0.0.1:{hook.server_port}/v2/enqueue"
    put(weir, "alert-channels/pager", {"kind": "pagerduty", "url": url, "routingKey": "k" * 32})
    put(weir, "alert-rules/old", {"when": "backlog_age", "seconds": 1, "endpoints": ["billing"], "channels": ["pager"]})

    def wait_for_deliveries(count):
        channel = "/api/admin/alert-channels/pager"
        states = ["delivered"] * count
        # Polling the channel for the whole wait would use up `nimbus-admin`.
        until(lambda: len(hook.calls) >= count)
        until(
            lambda: [it["state"] for it in weir.call(channel, key=weir.token).json["deliveries"]] == states, pause=0.2
        )

    weir.publish("s")
    wait_for_deliveries(1)
    [alert] = weir.call("/api/alerts", key=weir.token).json["alerts"]
    weir.call(f"/api/alerts/{alert['id']}/acknowledge", {}, key=weir.token)
    wait_for_deliveries(2)
    weir.kill()
    weir.serve().settle(weir.agent("receive").json)
    wait_for_deliveries(3)
    events = [json.loads(body) for _, body in hook.calls]
    assert [event["event_action"] for event in events] == ["trigger", "acknowledge", "resolve"]
    assert len({event["dedup_key"] for event in events}) == 1


def test_an_alert_arrives_by_email_with_an_error_as_plain_text(mailbox):
    weir, received = mailbox
    put(weir, "alert-channels/mail", {"kind": "email", "to": ["Ops <ops@example.com>; night@example.com"]})
    weir.publish("s")
    weir.settle(weir.agent("receive").json, "Größe fehlt <b>\r\nBcc: other@example.com")
    [message] = until(lambda: received)
    assert (message["to"], message["bcc"]) == ("ops@example.com, night@example.com", None)
    assert (message["subject"], message.get_content_type()) == ("[Weir] New failures at billing", "text/plain")
    assert "Größe fehlt" in message.get_content()


@pytest.mark.parametrize(
    ("public_url", "path", "greeting"),
    [
        ("https://Weir.example.com:8443/", "", "weir.example.com"),
        ("http://192.0.2.7:8080", "", "[192.0.2.7]"),
        ("http://[2001:db8::7]", "", "[IPv6:2001:db8::7]"),
        (None, "", "example.org"),
        ("https://weir.example.com", "/out.example.com", "out.example.com"),
    ],
)
def test_mail_greets_with_the_public_host(start, public_url, path, greeting):
    greetings = []

    class Handler:
        async def handle_DATA(self, _server, session, _envelope):
            greetings.append(session.host_name)
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port())
    server.start()
    settings = {"Server__PublicUrl": public_url} if public_url else {}
    weir = start(Smtp__Url=f"smtp://127.0.0.1:{server.port}{path}", Smtp__From="weir@example.org", **settings).set_up()
    put(weir, "alert-channels/mail", {"kind": "email", "to": ["ops@example.com"]})
    weir.call("/api/admin/alert-channels/mail/test", {}, key=weir.token)
    weir.call("/api/admin/users", {"email": "new@example.com", "role": "reader", "sendEmail": True}, key=weir.token)
    server.stop()
    assert greetings == [greeting, greeting]


def test_an_invitation_by_email_has_a_link_that_works(mailbox):
    weir, received = mailbox
    invited = weir.call(
        "/api/admin/users", {"email": "new@example.com", "role": "reader", "sendEmail": True}, key=weir.token
    )
    [message] = received
    assert message["to"] == "new@example.com"
    assert invited.json["link"] in message.get_content()
    assert weir.call(invited.json["link"].removeprefix(weir.url)).status == 200


def test_an_invitation_that_cannot_be_emailed_still_gives_its_link(start):
    weir = start(Smtp__Url=f"smtp://127.0.0.1:{free_port()}", Smtp__From="weir@example.com").set_up()
    invited = weir.call(
        "/api/admin/users", {"email": "new@example.com", "role": "reader", "sendEmail": True}, key=weir.token
    )
    assert "refused" in invited.json["emailError"]
    assert "/account/reset" in invited.json["link"]


def test_a_certificate_near_its_end_is_an_alert(start, tmp_path):
    certificate, key = make_certificate(tmp_path / "short", days=3)
    weir = start(Server__Tls__Certificate=certificate, Server__Tls__Key=key).set_up()
    [alert] = until(lambda: weir.call("/api/alerts", key=weir.token).json["alerts"])
    assert alert["detail"] == "The certificate that Weir serves expires in 2 days.", json.dumps(alert)


def test_promtool_accepts_the_rules_and_their_tests():
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", ROOT / "tests/data/prometheus-rules.test.yaml"], check=True)


def test_the_rules_name_only_metrics_that_weir_has(start, tmp_path):
    certificate, key = make_certificate(tmp_path / "server")
    weir = start(Server__Tls__Certificate=certificate, Server__Tls__Key=key).set_up()
    weir.publish("s")
    served = set(re.findall(r"^weir_\w+", weir.call("/metrics", key=weir.token).text, re.MULTILINE))
    assert set(re.findall(r"weir_\w+", RULES.read_text())) - served == set()
