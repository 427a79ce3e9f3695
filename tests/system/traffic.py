"""Publishers and workers that keep their own records, and go on through crashes."""

import contextlib
import http.client
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor


class Traffic:
    def __init__(self, servers, sessions, each, workers):
        self.servers = servers
        self.sessions = sessions
        self.each = each
        self.acknowledged = defaultdict(int)
        self.received = defaultdict(list)
        self.completed = set()
        self.delivered_after_completion = []
        self.stop_publishing = threading.Event()
        self.stop = threading.Event()
        self.pool = ThreadPoolExecutor(workers + 4)
        self.publishers = [self.pool.submit(self.publish, range(first, sessions, 4)) for first in range(4)]
        self.workers = [self.pool.submit(self.work) for _ in range(workers)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.pool.shutdown()

    def persist(self, request):
        while not self.stop.is_set():
            with contextlib.suppress(OSError, http.client.HTTPException):
                answer = request(random.choice(self.servers))
                if answer.status not in (429, 503):
                    assert answer.status < 500, answer.text
                    return answer
            time.sleep(0.02)
        return None

    def publish(self, sessions):
        for number, session in ((number, str(session)) for number in range(self.each) for session in sessions):
            if self.stop_publishing.is_set() or self.stop.is_set():
                return
            once = {"Idempotency-Key": f"{session}-{number}"}
            assert (
                self.persist(lambda weir, s=session, n=number, h=once: weir.publish(s, str(n), headers=h)).status == 200
            )
            self.acknowledged[session] += 1

    def work(self):
        while answer := self.persist(lambda weir: weir.agent("receive?waitSeconds=1&leaseSeconds=3")):
            if delivery := answer.json:
                message = self.note_received(delivery)
                settled = self.persist(lambda weir, d=delivery: weir.agent("settle", self.settlement(d)))
                if settled and settled.status == 200:
                    self.completed.add(message)

    def note_received(self, delivery):
        session = delivery["coordinates"]["sessionId"]
        number = int(delivery["payload"])
        if (session, number) in self.completed:
            self.delivered_after_completion.append((session, number))
        self.received[session].append(number)
        return session, number

    def settlement(self, delivery):
        return {"coordinates": delivery["coordinates"], "outcome": "complete"}

    def check(self):
        """Waits for the end, and returns how many messages went through."""
        for publisher in self.publishers:
            publisher.result()
        total = sum(self.acknowledged.values())
        deadline = time.monotonic() + 900
        while len(self.completed) < total and time.monotonic() < deadline and not any(w.done() for w in self.workers):
            time.sleep(0.05)
        self.stop.set()
        for worker in self.workers:
            worker.result()
        assert self.delivered_after_completion == []
        for session, count in self.acknowledged.items():
            numbers = self.received[session]
            assert numbers == sorted(numbers), session
            assert set(numbers) == set(range(count)), session
        assert self.servers[-1].counts()["completed"] == total
        return total
