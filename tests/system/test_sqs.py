"""The bridge against moto, with boto3 as everybody else's client."""

import datetime
import http.server
import json
import threading
import uuid

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from bridged import bridge, detail, edit, resubmit, with_status
from brokers import AWS_KEYS, Moto, bridge_settings
from processes import until


@pytest.fixture(scope="module")
def moto():
    with Moto() as server:
        yield server


class Queues:
    """A queue whose messages are dead after one receive."""

    def __init__(self, moto, is_fifo=False):
        self.moto = moto
        self.sqs = moto.sqs
        ending, kind = (".fifo", {"FifoQueue": "true"}) if is_fifo else ("", {})
        stem = f"orders-{uuid.uuid4().hex[:8]}"
        self.work, self.dead = f"{stem}{ending}", f"{stem}-dead{ending}"
        self.dead_url = self.sqs.create_queue(QueueName=self.dead, Attributes=kind)["QueueUrl"]
        arn = self.sqs.get_queue_attributes(QueueUrl=self.dead_url, AttributeNames=["QueueArn"])["Attributes"][
            "QueueArn"
        ]
        redrive = {"RedrivePolicy": json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 1})}
        self.work_url = self.sqs.create_queue(QueueName=self.work, Attributes=kind | redrive)["QueueUrl"]

    def settings(self, **parts):
        own = {"Kind": "sqs", "Url": self.moto.url, "Queue": self.dead, "ReturnTo": self.work}
        return bridge_settings(**own | parts) | {"RateLimiting__Enabled": "false"}

    def receive(self):
        everything = {"MessageAttributeNames": ["All"], "MessageSystemAttributeNames": ["All"]}
        return self.sqs.receive_message(QueueUrl=self.work_url, VisibilityTimeout=0, **everything).get("Messages")

    def has_no_dead_letter(self):
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        return set(
            self.sqs.get_queue_attributes(QueueUrl=self.dead_url, AttributeNames=names)["Attributes"].values()
        ) == {"0"}

    def fail_next(self):
        [message] = until(self.receive, pause=0.1)
        until(lambda: not self.receive(), pause=0.1)
        return message

    def fail(self, body, **more):
        self.sqs.send_message(QueueUrl=self.work_url, MessageBody=body, **more)
        return self.fail_next()


def test_a_letter_is_imported_edited_sent_back_and_returns_as_the_same_message(moto, weir_on_each_database):
    queues = Queues(moto)
    attributes = {
        "count": {"DataType": "Number.int", "StringValue": "7"},
        "blob": {"DataType": "Binary", "BinaryValue": b"\xff\x00"},
    }
    queues.fail("not json", MessageAttributes=attributes)
    weir = weir_on_each_database
    weir.env |= queues.settings() | AWS_KEYS
    [first] = with_status(weir.set_up(), "failed")
    assert (first["endpointId"], detail(weir, first)["eventContent"]) == (queues.work, '{"text":"not json"}')

    edit(weir, first, '{"text": "mended"}')
    with_status(weir, "sentBack")
    sent = queues.fail_next()
    assert sent["MessageAttributes"].pop("x-weir-attempt")
    assert (sent["Body"], sent["MessageAttributes"]) == ("mended", attributes)
    [again] = with_status(weir, "failed")
    assert (again["eventId"], again["attempt"]) == (first["eventId"], 2)


def test_a_fifo_queue_gets_the_old_group_and_a_new_deduplication_id(moto, start):
    queues = Queues(moto, is_fifo=True)
    queues.fail("{}", MessageGroupId="customer-7", MessageDeduplicationId="first")
    weir = start(**queues.settings(), **AWS_KEYS).set_up()
    resubmit(weir, *with_status(weir, "failed"))
    [sent] = until(queues.receive, pause=0.1)
    assert sent["Attributes"]["MessageGroupId"] == "customer-7"
    assert sent["Attributes"]["MessageDeduplicationId"] != "first"


@pytest.mark.parametrize(("return_to", "fix"), [("", "ReturnTo"), ("gone", "GetQueueUrl")])
def test_a_letter_with_nowhere_to_go_stays_failed_and_says_why(moto, start, return_to, fix):
    queues = Queues(moto)
    queues.fail("{}")
    weir = start(**queues.settings(ReturnTo=return_to), **AWS_KEYS).set_up()
    resubmit(weir, *with_status(weir, "failed"))
    until(lambda: fix in json.dumps(weir.search(status=["failed"])), pause=0.1)


def test_a_kill_in_mid_import_loses_nothing_and_doubles_nothing(moto, start):
    queues = Queues(moto)
    for _ in range(15):
        entries = [{"Id": str(index), "MessageBody": "same"} for index in range(10)]
        queues.sqs.send_message_batch(QueueUrl=queues.dead_url, Entries=entries)
    weir = start(**queues.settings(), **AWS_KEYS).set_up()
    until(lambda: weir.counts()["failed"] > 0)
    weir.kill()
    weir.serve()
    until(queues.has_no_dead_letter, pause=0.5)
    assert weir.counts()["failed"] == 150


def test_a_roles_credentials_sign_as_botocore_would_and_are_never_shown(moto, start):
    """One mock is both the task's agent and an SQS that quotes the request in its error."""
    role = {
        "AccessKeyId": "ASIAOFTHEROLE0000000",
        "SecretAccessKey": "secret-of-the-role",
        "Token": "token-of-the-role",
    }
    calls = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            expiry = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)).isoformat()
            self.answer(200 if self.headers["authorization"] == "let-me-in" else 403, role | {"Expiration": expiry})

        def do_POST(self):
            calls.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.answer(403, {"__type": "#InvalidSignature", "message": " ".join(self.headers.values())})

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    agent = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": url, "AWS_CONTAINER_AUTHORIZATION_TOKEN": "let-me-in"}
    weir = start(**Queues(moto).settings(Url=url), **agent, AWS_REGION="eu-west-1").set_up()
    error = until(lambda: bridge(weir)["lastError"], pause=0.1)
    server.shutdown()

    headers, body = calls[0]
    signed = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest("POST", f"{url}/", {name: headers[name] for name in signed}, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*role.values()), "sqs", "eu-west-1")
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert headers["authorization"].endswith(f"Signature={expected}")
    assert "InvalidSignature" in error
    assert not [secret for secret in role.values() if secret in error + weir.log.read_text()]


def test_without_credentials_it_says_which_to_set(moto, start):
    weir = start(**Queues(moto).settings()).set_up()
    assert "AWS_ACCESS_KEY_ID" in until(lambda: bridge(weir)["lastError"], pause=0.1)
