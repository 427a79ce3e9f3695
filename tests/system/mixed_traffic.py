"""Traffic of every kind at once: single and batched, delayed, and with events that a settle publishes."""

import itertools
import json
import time
from collections import Counter

from processes import TYPE
from traffic import Traffic

BATCH = 5


class MixedTraffic(Traffic):
    """Each message of session `7` is followed by one in `after-7`. A batch also has one for later, in a session of its own."""

    def __init__(self, servers, sessions, workers):
        self.worker_numbers = itertools.count()
        super().__init__(servers, sessions, each=1_000_000, workers=workers)

    def publish(self, sessions):
        for session in itertools.cycle(map(str, sessions)):
            if self.stop_publishing.is_set() or self.stop.is_set():
                return
            first = self.acknowledged[session]
            if int(session) % 3:
                events = [event(session, first)]
                route, body = "publish", events[0]
            else:
                events = [event(session, number) for number in range(first, first + BATCH)]
                events.append(event(f"later-{session}-{first}", 0) | {"delaySeconds": 0.5})
                route, body = "publish-batch", {"events": events}
            once = {"Idempotency-Key": body.pop("idempotencyKey")} if route == "publish" else {}
            answer = self.persist(lambda weir, r=route, b=body, h=once: weir.agent(r, b, headers=h))
            assert answer.status == 200, answer.text
            for name, count in Counter(it["sessionId"] for it in events).items():
                self.acknowledged[name] += count
                if name.isdigit():
                    self.acknowledged[f"after-{name}"] += count
            # Each makes two messages or more, and the workers must keep up.
            time.sleep(0.01 * len(events))

    def work(self):
        if next(self.worker_numbers) % 2:
            self.work_in_batches()
        else:
            super().work()

    def work_in_batches(self):
        while answer := self.persist(lambda weir: weir.agent("receive-batch?waitSeconds=1&leaseSeconds=3")):
            deliveries = (answer.json or {}).get("messages", [])
            messages = [self.note_received(delivery) for delivery in deliveries]
            body = {"settlements": [self.settlement(delivery) for delivery in deliveries]}
            if settled := self.persist(lambda weir, b=body: weir.agent("settle-batch", b)):
                results = zip(messages, settled.json["results"], strict=True)
                self.completed.update(message for message, refusal in results if not refusal)

    def settlement(self, delivery):
        session = delivery["coordinates"]["sessionId"]
        follow_up = {"eventTypeId": TYPE, "sessionId": f"after-{session}", "payload": delivery["payload"]}
        return super().settlement(delivery) | {"publish": [follow_up] if session.isdigit() else []}


def event(session, number):
    once = f"{session}-{number}"
    return {"eventTypeId": TYPE, "sessionId": session, "payload": json.dumps(number), "idempotencyKey": once}
