"""Where things are. Templates ask here, so that the same ones serve the page and the report in one file."""

import re
from urllib.parse import urlencode

from loopwatch_processor.web.summary import FindingPlace


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, safe=':,')}" if given else path


class Links:
    """A link is empty where there is nothing to go to."""

    is_live = True

    def __init__(self, trace_url: str | None) -> None:
        self._trace_url = trace_url if trace_url and re.match(r"https?://", trace_url, re.IGNORECASE) else ""

    def backend(self, trace_id: str, span_id: str = "") -> str:
        """Grafana's addresses hold the placeholders inside JSON, often percent-encoded."""
        address = self._trace_url
        for name, value in (("trace_id", trace_id), ("span_id", span_id)):
            address = re.sub(rf"(?:\{{|%7[bB]){name}(?:\}}|%7[dD])", value, address)
        return address

    def anchor(self, trace_id: str, name: str) -> str:
        """The id of an element in a chain's view."""
        return name

    def chain(self, trace_id: str, step_id: str = "", code: str = "") -> str:
        return url(f"/chains/{trace_id}", step=step_id, code=code) + (step_id and f"#step-{step_id}")

    def findings(self, **wanted: object) -> str:
        return url("/findings", **wanted)

    def first_chain(self, place: FindingPlace, **wanted: str) -> str:
        """The place's own trace is only the first of the period that was counted."""
        where = {"service": place.service, "agent": place.agent, "tool": place.step, "code": place.code}
        return url("/findings/first", environment=wanted.get("environment"), version=wanted.get("version"), **where)

    def incident(self, incident_id: str) -> str:
        return f"/incidents/{incident_id}"

    def step(self, service: str, environment: str, agent: str, step: str, since: str = "") -> str:
        """With no step, the history of the agent's runs."""
        return url("/steps/history", service=service, environment=environment, agent=agent, tool=step, since=since)


class FileLinks(Links):
    """The links of a report in one file, which lead only to what it includes."""

    is_live = False

    def __init__(self, trace_url: str | None) -> None:
        super().__init__(trace_url)
        self.included: set[str] = set()  # traces

    def anchor(self, trace_id: str, name: str) -> str:
        return f"{trace_id}-{name}"

    def chain(self, trace_id: str, step_id: str = "", code: str = "") -> str:
        if trace_id not in self.included:
            return ""
        return "#" + self.anchor(trace_id, f"step-{step_id}" if step_id else "chain")

    def findings(self, **wanted: object) -> str:
        return ""

    def first_chain(self, place: FindingPlace, **wanted: str) -> str:
        return self.chain(place.first_trace_id)

    def incident(self, incident_id: str) -> str:
        return f"#incident-{incident_id}"

    def step(self, service: str, environment: str, agent: str, step: str, since: str = "") -> str:
        return ""
