"""What must hold after any faults. It reads plain JSON, and uses none of the product's rules."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.faults.load import TICK_SECONDS, UPSTREAM

ENDINGS = ("succeeded", "failed", "killed")


@dataclass
class Evidence:
    events: list[dict]
    journal: list[tuple[str, str, str]]
    """What the tasks' own processes wrote: a word, the instance, the attempt."""
    acknowledged: list[tuple[str, int]]
    triggers: list[str]
    refusals: list[str]
    from_kafka: dict[int, str]
    from_feed: list[str]
    calm_since: datetime
    """All that was due by then must have been done."""
    audit: dict

    def of_type(self, *names):
        wanted = {f"flowledger.{name}" for name in names}
        return [event for event in self.events if event["type"] in wanted]


def violations(evidence):
    checks = (commands, triggers, ticks, attempts, order, stuck, deliveries, audit)
    return [f"{check.__name__}: {found}" for check in checks for found in check(evidence)]


def commands(evidence):
    recorded = defaultdict(set)
    for event in evidence.events:
        recorded[event["data"].get("reason")].add(event["correlationid"])
    for name, position in evidence.acknowledged:
        at_position = {event["correlationid"] for event in evidence.events[position - 1 : position]}
        if len(recorded[name]) != 1:
            yield f"{name} was recorded {len(recorded[name])} times"
        elif at_position != recorded[name]:
            yield f"{name} is not at position {position}"
    yield from evidence.refusals


def triggers(evidence):
    sent = Counter(event["data"]["sent_as"] for event in evidence.of_type("occurrence.sent"))
    yield from (f"{id} was taken {sent[id]} times" for id in evidence.triggers if sent[id] != 1)
    runs = sum(event["data"]["kind"] == "triggered" for event in evidence.of_type("run.created"))
    if runs != len(evidence.triggers):
        yield f"{len(evidence.triggers)} started {runs} runs"


def ticks(evidence):
    made = Counter(
        (event["data"]["task"], datetime.fromisoformat(event["data"]["scheduled_at"]))
        for event in evidence.of_type("instance.created")
        if event["data"]["kind"] == "scheduled"
    )
    tick = min((at for _, at in made), default=evidence.calm_since)
    while tick <= evidence.calm_since:
        for task in (f"ticking.{name}" for name in UPSTREAM):
            if made[task, tick] != 1:
                yield f"{task} has {made[task, tick]} instances for {tick}"
        tick += timedelta(seconds=TICK_SECONDS)


def attempts(evidence):
    live, claimed = {}, set()
    for event in evidence.of_type("instance.started", *(f"instance.{end}" for end in ENDINGS)):
        id, attempt = event["subject"], event["data"].get("attempt")
        if event["type"].endswith("started"):
            if id in live:
                yield f"{id} began attempt {attempt} during attempt {live[id]}"
            live[id] = attempt
            claimed.add((id, str(attempt)))
        elif live.pop(id, None) != attempt:
            yield f"{id} ended attempt {attempt}, which was not running"
    for (word, id, attempt), times in Counter(evidence.journal).items():
        if word == "overlap":
            yield f"{id} had two live processes in attempt {attempt}"
        elif word == "start" and (times > 1 or (id, attempt) not in claimed):
            yield f"{id} ran attempt {attempt} twice or unclaimed"
    finished = {(id, attempt) for word, id, attempt in evidence.journal if word == "end"}
    for event in evidence.of_type("instance.succeeded"):
        key = (event["subject"], str(event["data"]["attempt"]))
        if key not in finished and _was_due(event, evidence):
            yield f"{key[0]} succeeded without running to its end"


def order(evidence):
    made = {event["subject"]: event["data"] for event in evidence.of_type("instance.created")}
    words = {"flowledger.instance.started": "start", "flowledger.instance.succeeded": "end"}
    ledger = [(words.get(event["type"]), event["subject"]) for event in evidence.events]
    for source, steps in (("ledger", ledger), ("journal", evidence.journal)):
        ended = set()
        for word, id, *_ in steps:
            if word and id in made:
                run, name = made[id]["run"], made[id]["task"].partition(".")[2]
                if word == "end":
                    ended.add((run, name))
                elif not ended.issuperset((run, upstream) for upstream in UPSTREAM[name]):
                    yield f"by the {source}, {id} started before its upstream had ended"


def stuck(evidence):
    done = {event["subject"] for event in evidence.of_type("instance.succeeded", "run.succeeded")}
    for event in evidence.of_type("instance.created", "run.created"):
        if event["subject"] not in done and _was_due(event, evidence):
            yield f"{event['subject']} never succeeded"


def deliveries(evidence):
    ids = [event["id"] for event in evidence.events]
    if missing := [n for n, id in enumerate(ids, 1) if evidence.from_kafka.get(n) != id]:
        yield f"Kafka lacks {len(missing)} events, from position {missing[0]} on"
    if evidence.from_feed[: len(ids)] != ids:
        yield "the feed's follower did not see each event once and in order"


def audit(evidence):
    if not evidence.audit["verified"]:
        yield evidence.audit["problem"]


def _was_due(event, evidence):
    data = event["data"]
    is_tick = data["kind"] == "scheduled"
    return not is_tick or datetime.fromisoformat(data["scheduled_at"]) <= evidence.calm_since
