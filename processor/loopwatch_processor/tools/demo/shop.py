"""The systems behind the demo's support agent, with the faults that can be switched on in them."""

import json
import random
from dataclasses import dataclass
from typing import Any

POLICIES = {
    "refund": "Refunds go back to the original card within 5 days.",
    "shipping": "Standard shipping takes 3 days and is free over 50 euros.",
    "returns": "Unused items can be returned within 30 days.",
}
SYNONYMS = {"postage": "shipping"}


@dataclass(frozen=True)
class Ticket:
    kind: str  # order, parcel, policy or help
    subject: str
    fact: str  # what a right answer says

    @property
    def question(self) -> str:
        return f"{self.kind}: {self.subject}"


def tickets(count: int) -> list[Ticket]:
    draw = random.Random(7)
    made = []
    for number in range(count):
        order, topic = f"A{1000 + number}", draw.choice(sorted(POLICIES))
        word = draw.choice([topic, topic, "postage"])
        made.append(
            [
                Ticket("order", order, "packed"),
                Ticket("parcel", order, "Leipzig"),
                Ticket("policy", topic, POLICIES[topic]),
                Ticket("help", word, POLICIES[SYNONYMS.get(word, word)]),
            ][number % 4]
        )
    return made


class Shop:
    def __init__(self, faulty: bool) -> None:
        self.faulty = faulty
        self._draw = random.Random(11)  # so that the carrier is as flaky in both halves
        self._orders_served = 0

    def orders_api(self, order_id: str) -> str:
        body = json.dumps({"order_id": order_id, "state": "packed", "items": 2})
        self._orders_served += 1
        if self.faulty and self._orders_served % 2:  # half of its servers have the new release
            return "NOTICE: v1 of this API will be retired in June.\n" + body
        return body

    def carrier_api(self, order_id: str) -> dict[str, Any]:
        scans = [{"hub": f"hub {number}", "scan": "arrived and departed"} for number in range(8)]
        if self._draw.random() < 0.3:
            return {"order": order_id, "scans": scans, "status": "failed", "error": {"code": "CARRIER_TIMEOUT"}}
        return {"order": order_id, "last_seen": "Leipzig", "scans": scans, "status": "ok"}
