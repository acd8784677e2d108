"""Workers on one store, stepped by hand so that each race is run in its worst order."""

import time

from support.chats import check, pay, turn
from support.runs import OMIT, SHOP
from support.spending import DAILY, limited, refunding
from support.traffic import encoded
from tracegrade.config.settings import Settings
from tracegrade.worker.grader import Grader
from tracegrade.worker.loop import Worker
from tracegrade_collector.preparation import prepare
from tracegrade_collector.redaction import Redactor
from tracegrade_store.spans.intake import insert_requests
from tracegrade_store.verdicts.reading import stored_verdict
from tracegrade_store.workers.fleet import heartbeats, save_heartbeat
from tracegrade_store.workers.worker_state import slice_of

LIMITED = limited(DAILY)


class Rig:
    def __init__(self, db, monkeypatch, address):
        self.db, self.patch, self.address, self.rules, self.workers = db, monkeypatch, address, SHOP, []

    def add(self, is_temporary=False, **settings):
        settings = Settings(
            clickhouse="http://shared", redaction_key="k" * 32, **{"zookeeper": self.address} | settings
        )
        self.workers.append(Worker(self.db, lambda: self.rules, settings, is_temporary=is_temporary))
        return self.workers[-1]

    def pair(self, **settings):
        pair = self.add(**settings), self.add(**settings)
        for worker in pair:
            worker.step()
        return pair

    def lose(self, worker):
        """Its session ends and its heartbeat lapses, and it is not told."""
        self.workers.remove(worker)
        if session := worker._ownership._session:
            session._client.stop()
        latest = next(each for each in heartbeats(self.db) if each.worker == worker._ownership._admission.name)
        save_heartbeat(self.db, latest._replace(has_left=True))

    def store(self, *spans, seconds_ago=0):
        body = prepare(encoded([span for some in spans for span in some]), Redactor(b"key")).body
        insert_requests(self.db, [(body, "")], time.time_ns() - int(seconds_ago * 1e9))

    def work(self, *workers):
        for _ in range(20):
            if not sum(worker.step() for worker in workers or self.workers):
                return
        raise AssertionError("the workers never come to rest")

    def status(self, run):
        stored = stored_verdict(self.db, getattr(run, "trace_id", run))
        return stored and stored.status

    def before_next_write(self, meanwhile):
        """The next worker to step reads, then this happens, and then it writes."""
        self.before_next(Grader, "commit", meanwhile)

    def race(self, slow, fast):
        """The fast one does all that it can between the slow one's reading and its write."""
        self.before_next_write(lambda: self.work(fast))
        slow.step()
        self.work()

    def before_next(self, owner, name, meanwhile):
        real = getattr(owner, name)

        def late(*arguments):
            self.patch.setattr(owner, name, real)
            meanwhile()
            return real(*arguments)

        self.patch.setattr(owner, name, late)


def split(make, *workers):
    """Runs of which the first is the first worker's, and so on."""
    while True:
        runs = make()
        if all(slice_of(run.trace_id) in worker._follower.slices for run, worker in zip(runs, workers, strict=True)):
            return runs


def refunds():
    return refunding(300), refunding(300, hour=1)


def unnamed_refunds():
    return refunding(300, user=OMIT), refunding(300, hour=1)


def turns():
    return turn(0, check, pay), turn(2, check, pay)
