"""The bridge against a real RabbitMQ, with pika as everybody else's client."""

import datetime
import decimal
import json

import pytest
from bridged import api, bridge, detail, edit, resubmit, with_status
from brokers import PASSWORD, USER, Queues
from processes import until

BOTH_KINDS = pytest.mark.parametrize("kind", ["classic", "quorum"])
FRAME = "   at Shop.Billing.Consume(Order order) in /src/Billing.cs:line 31"


@BOTH_KINDS
def test_a_letter_is_imported_edited_sent_back_and_returns_as_the_same_message(broker, weir_on_each_database, kind):
    queues = Queues(broker, kind)
    weir = weir_on_each_database
    weir.env |= broker.bridge(queues.dead)
    queues.fail(b'{"total":  -1.10}', type="order.placed")
    [first] = with_status(weir.set_up(), "failed")
    assert (first["endpointId"], detail(weir, first)["eventContent"]) == (queues.work, '{"total":  -1.10}')

    edit(weir, first, '{"total": 1}')
    with_status(weir, "sentBack")
    assert queues.take(queues.work, rejects=True)[1] == b'{"total": 1}'
    [again] = with_status(weir, "failed")
    assert (again["eventId"], again["attempt"], weir.counts()["sentBack"]) == (first["eventId"], 2, 0)
    assert [entry["kind"] for entry in detail(weir, again)["history"]] == ["failed", "edited", "sentBack", "failed"]


def test_bodies_properties_and_typed_headers_go_back_as_they_came(queues, bridged):
    headers = {
        "text": "Größe",
        "bytes": b"\xff\x00",
        "long": 2**40,
        "flag": True,
        "price": decimal.Decimal("1.25"),
        "at": datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC),
        "nested": {"list": [1, "two", None]},
    }
    properties = {
        "content_type": "x/y",
        "priority": 3,
        "correlation_id": "c",
        "reply_to": "r",
        "timestamp": 9,
        "app_id": "a",
    }
    bodies = [b"\x00\xff\x1f\x8b", b"<order/>", b"", '\ufeff{"a": 1}'.encode(), b'{"text": "a"}', bytes(1 << 20)]
    for body in bodies:
        queues.fail(body, headers=headers, **properties)
    weir = bridged(queues)
    for message, body in zip(with_status(weir, "failed", len(bodies)), bodies, strict=True):
        resubmit(weir, message)
        got, got_body = queues.take(queues.work)
        assert got.headers.pop("x-weir-attempt")
        assert (got_body, got.headers) == (body, headers)
        assert {name: getattr(got, name) for name in properties} == properties


def test_each_framework_gives_its_queue_its_type_and_its_error(queues, bridged):
    error = "System.TimeoutException: The ledger is locked"
    frameworks = [
        {
            "MT-Reason": "fault",
            "MT-Fault-ExceptionType": "System.TimeoutException",
            "MT-Fault-Message": "The ledger is locked",
            "MT-Fault-StackTrace": FRAME,
            "MT-Fault-InputAddress": f"rabbitmq://localhost/{queues.work}",
            "MT-Fault-MessageType": "Shop.OrderPlaced",
        },
        {
            "NServiceBus.FailedQ": queues.work,
            "NServiceBus.ExceptionInfo.ExceptionType": "System.TimeoutException",
            "NServiceBus.ExceptionInfo.Message": "The ledger is locked",
            "NServiceBus.ExceptionInfo.StackTrace": f"{error}\n{FRAME}",
            "NServiceBus.EnclosedMessageTypes": "Shop.OrderPlaced, Shop, Version=1.0.0.0;Shop.IEvent, Shop",
        },
        {
            "rbs2-error-details": f"{error}\n{FRAME}",
            "rbs2-source-queue": queues.work,
            "rbs2-msg-type": "Shop.OrderPlaced, Shop",
        },
        {
            "x-exception-message": "The ledger is locked",
            "x-exception-stacktrace": f"{error}\n{FRAME}",
            "x-original-exchange": "",
            "x-original-routingKey": queues.work,
            "__TypeId__": "Shop.OrderPlaced",
        },
    ]
    for headers in frameworks:
        queues.put(queues.dead, b"{}", headers=headers)
    weir = bridged(queues)
    kept = []
    for message in with_status(weir, "failed", len(frameworks)):
        assert (message["endpointId"], message["eventTypeId"]) == (queues.work, "Shop.OrderPlaced")
        assert message["errorContent"]["errorText"] == f"{error}\n{FRAME}"
        resubmit(weir, message)
        kept += set(queues.take(queues.work)[0].headers) - {"x-weir-attempt"}
    assert kept == ["NServiceBus.EnclosedMessageTypes", "rbs2-msg-type", "__TypeId__"]


def test_native_dead_letters_are_grouped_by_reason_and_type(queues, bridged):
    for kind in ["order.v1", "order.v1", "order.v2"]:
        queues.fail(b"{}", type=kind)
    queues.put(queues.work, b"{}", type="order.v1", expiration="0")
    weir = bridged(queues)
    with_status(weir, "failed", 4)
    assert sorted(group["count"] for group in api(weir, "failure-groups")["groups"]) == [1, 1, 2]


def test_a_cc_header_makes_no_copy_and_another_users_id_is_no_obstacle(broker, queues, bridged):
    other = Queues(broker)
    queues.put(queues.dead, b"{}", user_id="guest", headers={"CC": [other.work], "rbs2-source-queue": queues.work})
    other.take(other.work)
    weir = bridged(queues)
    resubmit(weir, *with_status(weir, "failed"))
    properties, _ = queues.take(queues.work)
    assert (properties.user_id, properties.headers["x-original-user-id"], other.ready(other.work)) == (None, "guest", 0)


@pytest.mark.parametrize("fault", ["no queue named", "may be full"])
def test_what_the_broker_does_not_take_is_not_sent_back(broker, bridged, fault):
    queues = Queues(broker, work_arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    queues.put(queues.dead, b"{}", headers={"rbs2-source-queue": queues.work if "full" in fault else "gone"})
    weir = bridged(queues)
    resubmit(weir, *with_status(weir, "failed"))
    until(lambda: fault in json.dumps(weir.search(status=["failed"])))
    assert weir.counts()["sentBack"] == 0


def test_a_marked_header_on_another_body_is_a_new_letter(queues, bridged):
    queues.fail(b"1")
    weir = bridged(queues)
    resubmit(weir, *with_status(weir, "failed"))
    queues.fail(b"2", headers=queues.take(queues.work)[0].headers)
    with_status(weir, "failed")
    with_status(weir, "sentBack")


def test_a_letter_that_its_consumer_has_sent_on_is_a_new_one_where_it_fails(broker, queues, bridged):
    queues.fail(b"1")
    weir = bridged(queues)
    resubmit(weir, *with_status(weir, "failed"))
    headers = queues.take(queues.work)[0].headers
    next_step = Queues(broker).work
    queues.put(queues.dead, b"1", headers=headers | {"rbs2-source-queue": next_step})
    assert with_status(weir, "failed")[0]["endpointId"] == next_step
    with_status(weir, "sentBack")


def start_trial(queues, weir):
    for index in range(4):
        queues.fail(str(index).encode())
    group = with_status(weir, "failed", 4)[0]["failureGroupId"]
    job = api(weir, f"failure-groups/{group}/resubmit", {"reason": "mended", "trialSize": 1})["jobId"]
    return lambda: api(weir, f"jobs/{job}")


def test_a_trial_goes_on_once_its_quiet_time_has_passed(queues, bridged):
    job = start_trial(queues, bridged(queues, QuietSeconds=3))
    queues.take(queues.work)
    assert (job()["state"], job()["done"]) == ("trial", 1)
    until(lambda: job()["outcome"] == "sentBack", pause=0.1)
    assert queues.ready(queues.work) == 3


def test_a_trial_waits_past_its_quiet_time_while_its_bridge_is_down(queues, bridged):
    weir = bridged(queues, QuietSeconds=2)
    job = start_trial(queues, weir)
    with_status(weir, "sentBack")
    weir.kill()
    weir.env["Bridges__shop__Queue"] = "no-such-queue_error"
    weir.serve()
    failed_at = until(lambda: bridge(weir)["lastErrorAt"], pause=0.1)
    for _ in range(2):
        failed_at = until(lambda last=failed_at: (at := bridge(weir)["lastErrorAt"]) != last and at, pause=0.1)
    assert (job()["state"], job()["sentBack"], bridge(weir)["state"]) == ("trial", 0, "failing")


def test_a_trial_stops_when_its_message_returns(queues, bridged):
    job = start_trial(queues, bridged(queues, QuietSeconds=3))
    queues.take(queues.work, rejects=True)
    until(lambda: job()["state"] == "stopped", pause=0.1)
    assert (job()["failedAgain"], queues.ready(queues.work)) == (1, 0)


@BOTH_KINDS
def test_a_letter_that_is_too_large_is_left_and_reported_and_blocks_no_other(broker, bridged, kind):
    queues = Queues(broker, kind)
    queues.put(queues.dead, bytes(3 << 20), message_id="big")
    queues.put(queues.dead, b"{}", correlation_id=b"\xff")
    queues.fill(str(index).encode() for index in range(600))
    weir = bridged(queues)
    with_status(weir, "failed", 600)
    until(lambda: bridge(weir)["leftCount"] == 2, pause=0.1)
    assert "with the id big, is over the limit" in bridge(weir)["leftReasons"][0]
    weir.kill()
    until(lambda: queues.ready(queues.dead) == 2)


def test_all_messages_that_are_left_outlast_a_quorum_queues_limit_on_deliveries(broker, bridged):
    queues = Queues(broker, "quorum", dead_arguments={"x-delivery-limit": 3})
    bodies = [bytes([index]) * 1_100_000 for index in range(30)]
    queues.fill(bodies)
    queues.put(queues.dead, b"unreadable", correlation_id=b"\xff")
    weir = bridged(queues)
    for done in range(6):
        # Messages are imported in order, so by the second of these every renewed one has been delivered again.
        for step in [1, 2]:
            queues.fill([f"{done} {step}".encode()])
            with_status(weir, "failed", 2 * done + step)
        until(lambda: bridge(weir)["leftCount"] == 31, pause=0.1)
        weir.process.terminate()
        weir.process.wait()
        weir.serve()
    until(lambda: bridge(weir)["leftCount"] == 31, pause=0.1)
    api(weir, f"admin/bridges/shop/queues/{queues.dead}/pause", {})
    until(lambda: queues.ready(queues.dead) >= 31)
    assert {queues.take(queues.dead)[1] for _ in range(queues.ready(queues.dead))} == {*bodies, b"unreadable"}


def delivery_count(weir, message):
    return {header["name"]: header["value"] for header in detail(weir, message)["headers"]}["x-delivery-count"]


def test_what_weir_cannot_store_stays_with_the_broker_and_is_taken_once_there_is_room(broker, bridged):
    queues = Queues(broker, "quorum")
    queues.fail(b"1")
    weir = bridged(queues, {"Messages__MaxBacklog": "1"})
    [first] = with_status(weir, "failed")
    queues.fail(b"2")
    until(lambda: bridge(weir)["state"] == "failing", pause=0.1)
    resubmit(weir, first)
    until(lambda: weir.counts()["sentBack"] == weir.counts()["failed"] == 1, pause=0.1)
    [second] = weir.search(status=["failed"])
    assert delivery_count(weir, second) == delivery_count(weir, first)


@BOTH_KINDS
@pytest.mark.parametrize("bodies", ["distinct", "identical"])
def test_kills_in_mid_import_lose_nothing_and_double_nothing_unmarked(broker, bridged, kind, bodies):
    queues = Queues(broker, kind)
    queues.fill(str(index if bodies == "distinct" else 0).encode() for index in range(3000))
    weir = bridged(queues)
    for _ in range(2):
        before = weir.counts()["failed"]
        until(lambda before=before: weir.counts()["failed"] > min(before, 2999))
        weir.kill()
        weir.serve()
    until(lambda: queues.ready(queues.dead) == 0)
    queues.fail(b"last")
    until(lambda: weir.search(endpointId=queues.work), pause=0.1)
    marked = api(weir, "jobs/preview", {"action": "skip", "filter": {"text": '"possible duplicate"'}})["total"]
    # A kill just as an acknowledgement is sent leaves identical messages in doubt, but no others.
    assert weir.counts()["failed"] - marked <= 3001 <= weir.counts()["failed"]
    assert marked == 0 or bodies == "identical"


def test_a_kill_of_the_broker_in_mid_import_loses_nothing_and_marks_each_duplicate(broker, bridged):
    both = [Queues(broker, kind) for kind in ["classic", "quorum"]]
    for queues in both:
        queues.fill(str(index).encode() for index in range(4000))
    second = {name.replace("shop", "second"): value for name, value in broker.bridge(both[1].dead).items()}
    weir = bridged(both[0], second)
    until(lambda: weir.counts()["failed"] > 0)
    broker.kill()
    assert weir.counts()["failed"] < 8000
    broker.start()
    for queues in both:
        queues.connect()
        until(lambda queues=queues: queues.ready(queues.dead) == 0, pause=0.2)
        # It does not go through the work queue, since an unused quorum queue sometimes does not answer after the kill.
        queues.fill([b"last"], headers={"rbs2-source-queue": queues.work})
        until(lambda queues=queues: weir.search(endpointId=queues.work), pause=0.1)
    marked = api(weir, "jobs/preview", {"action": "skip", "filter": {"text": '"possible duplicate"'}})["total"]
    assert weir.counts()["failed"] - marked == 8002


def test_one_of_two_replicas_runs_it_and_the_other_takes_over(queues, bridged, start, postgres):
    database = {"Database__Url": postgres.new_database()}
    first = bridged(queues, database)
    until(lambda: bridge(first)["state"] == "connected", pause=0.1)
    second = start(**queues.broker.bridge(queues.dead), **database).serve()
    second.token = first.token
    queues.fill([b"1"] * 50)
    with_status(second, "failed", 50)
    assert "a bridge is connected" not in second.log.read_text()
    first.kill()
    queues.fail(b"2")
    with_status(second, "failed", 51)


def test_a_queue_named_like_an_agents_endpoint_gets_an_endpoint_of_its_own(queues, bridged):
    queues.put(queues.dead, b"{}", headers={"rbs2-source-queue": "billing"})
    assert with_status(bridged(queues), "failed")[0]["endpointId"] == "shop:billing"


def test_headers_are_shown_without_credentials_and_are_erased_with_their_event(queues, bridged):
    queues.fail(b"{}", headers={"tenant": "zqtenant", "Authorization": "zqtoken", "db": "Host=a;Password=zq"})
    weir = bridged(queues)
    [message] = with_status(weir, "failed")
    shown = {header["name"]: header["value"] for header in detail(weir, message)["headers"]}
    assert (shown["tenant"], shown["Authorization"]) == ("zqtenant", "[redacted]")
    assert shown["db"] == "Host=a;Password=[redacted]"
    api(weir, "jobs", {"action": "erase", "filter": {"endpointId": queues.work}, "reason": "asked for"})
    until(lambda: "headers" not in detail(weir, message))


def test_a_bridges_endpoint_takes_no_agent(queues, bridged):
    queues.fail(b"{}")
    weir = bridged(queues)
    with_status(weir, "failed")
    refused = weir.call("/api/admin/keys", {"endpointId": queues.work}, key=weir.token)
    assert (refused.status, refused.json["code"]) == (409, "endpoint_is_bridged")


def test_a_body_that_is_not_json_is_masked_whole_if_its_type_is_sensitive(queues, bridged):
    queues.fail(b'{"iban": "zqsecret", "cut', type="order.placed", headers={"x-exception-message": "No zqsecret"})
    weir = bridged(queues)
    [message] = with_status(weir, "failed")
    assert "zqsecret" in detail(weir, message)["eventContent"]
    weir.call("/api/admin/event-types/order.placed/sensitive", {"paths": ["$.iban"]}, key=weir.token, method="PUT")
    assert "zqsecret" not in json.dumps(detail(weir, message))


def test_a_letter_that_is_replayed_to_another_endpoint_goes_to_no_queue(broker, queues, bridged):
    other = Queues(broker)
    queues.fail(b"1")
    queues.put(queues.dead, b"2", headers={"rbs2-source-queue": other.work})
    weir = bridged(queues)
    with_status(weir, "failed", 2)
    order = {"action": "replay", "filter": {"endpointId": queues.work}, "endpointId": other.work, "reason": "try"}
    api(weir, "jobs", order)
    with_status(weir, "failed", 3)
    assert (queues.ready(queues.work), queues.ready(other.work)) == (0, 0)


@pytest.mark.parametrize("at_first", ["", "misspelt"])
def test_a_letter_that_named_no_queue_returns_as_the_same_message(queues, bridged, at_first):
    queues.put(queues.dead, b"{}")
    weir = bridged(queues, ReturnTo=at_first)
    [first] = with_status(weir, "failed")
    weir.kill()
    weir.env["Bridges__shop__ReturnTo"] = queues.work
    resubmit(weir.serve(), first)
    with_status(weir, "sentBack")
    queues.take(queues.work, rejects=True)
    assert with_status(weir, "failed")[0]["eventId"] == first["eventId"]


def test_the_flow_shows_what_has_failed_at_a_bridges_endpoint(queues, bridged):
    queues.fail(b"{}", type="order.placed")
    weir = bridged(queues)
    with_status(weir, "failed")
    edge = {"eventTypeId": "order.placed", "endpointId": queues.work, "backlog": 0, "failed": 1}
    assert edge in api(weir, "flow")["subscriptions"]


def test_a_retired_type_stays_retired(queues, bridged):
    weir = bridged(queues)
    assert weir.call("/api/admin/event-types/order.placed", key=weir.token, method="DELETE").status < 300
    queues.fail(b"{}", type="order.placed")
    assert with_status(weir, "failed")[0]["eventTypeId"] == "dead-letter"


def test_a_retired_types_letters_keep_its_masks_and_go_back(queues, bridged):
    weir = bridged(queues)
    weir.call("/api/admin/event-types/order.placed/sensitive", {"paths": ["$.iban"]}, key=weir.token, method="PUT")
    assert weir.call("/api/admin/event-types/order.placed", key=weir.token, method="DELETE").status < 300
    queues.fail(b'{"iban": "zqsecret"}', type="order.placed")
    [message] = with_status(weir, "failed")
    assert "zqsecret" not in json.dumps(detail(weir, message))
    resubmit(weir, message)
    assert queues.take(queues.work)[1] == b'{"iban": "zqsecret"}'


def test_an_export_keeps_an_endpoint_for_its_bridge(queues, bridged, start, tmp_path):
    queues.fail(b"1")
    first = bridged(queues)
    with_status(first, "failed")
    (tmp_path / "exported.json").write_text(first.command("export"))
    first.kill()
    second = start(**queues.broker.bridge(queues.dead))
    second.command("apply", tmp_path / "exported.json")
    queues.fail(b"2")
    assert with_status(second.set_up(), "failed")[0]["endpointId"] == queues.work


def test_a_wrong_password_is_reported_and_never_shown(broker, queues, bridged):
    weir = bridged(queues, Url=f"amqp://{USER}:wrong-{PASSWORD}@127.0.0.1:{broker.port}")
    until(lambda: bridge(weir)["state"] == "failing", pause=0.1)
    assert "ACCESS_REFUSED" in bridge(weir)["lastError"]
    assert "Check the user and the password" in bridge(weir)["lastError"]
    page = weir.call("/admin/bridges", headers={"Cookie": weir.cookie()}).text
    assert PASSWORD not in page + weir.log.read_text() + weir.command("config")


def test_tls_needs_a_certificate_that_is_trusted(broker, queues, bridged):
    url = f"amqps://{USER}:{PASSWORD}@localhost:{broker.tls_port}/%2f"
    queues.fail(b"{}")
    doubting = bridged(queues, Url=url)
    until(lambda: "certificate" in (bridge(doubting)["lastError"] or ""), pause=0.1)
    with_status(bridged(queues, {"SSL_CERT_FILE": broker.certificate}, Url=url), "failed")
