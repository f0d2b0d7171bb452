"""The committed dashboards, and as much of Grafana as it takes to run their queries."""

import json
import re
import time
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "grafana" / "json"
DASHBOARDS = {file.stem: json.loads(file.read_text()) for file in sorted(FOLDER.glob("*.json"))}
PANELS = {
    f"{name}: {panel['title']}": panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
TARGETS = [(name, target) for name, panel in PANELS.items() for target in panel["targets"]]
ANNOTATIONS = {each["name"]: each for each in DASHBOARDS["health"]["annotations"]["list"]}
VARIABLES = {each["name"]: each for dashboard in DASHBOARDS.values() for each in dashboard["templating"]["list"]}


class Viewer:
    """Sees the dashboards as they open, but for the variables that are `chosen`."""

    def __init__(self, prometheus, **chosen):
        self._prometheus = prometheus
        self._values = {"__range": "3600s", "__rate_interval": "5m"} | chosen

    def options(self, variable):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[variable]["query"]).groups()
        return self._prometheus.api(f"label/{label}/values", **{"match[]": self._filled(selector)})

    def rows(self, target):
        """Each series' labels and last value."""
        query, now = self._filled(target["expr"]), time.time()
        if target["instant"]:
            return [(row["metric"], float(row["value"][1])) for row in self._prometheus.query(query)]
        rows = self._prometheus.api("query_range", query=query, start=str(now - 60), end=str(now), step="15")["result"]
        return [(row["metric"], float(row["values"][-1][1])) for row in rows]

    def value(self, panel, legend, **labels):
        (target,) = (target for target in PANELS[panel]["targets"] if target["legendFormat"] == legend)
        found = [value for its, value in self.rows(target) if labels.items() <= its.items()]
        assert len(found) <= 1, found
        return found[0] if found else None

    def exemplars(self, target):
        now = time.time()
        series = self._prometheus.api(
            "query_exemplars", query=self._filled(target["expr"]), start=str(now - 3600), end=str(now)
        )
        return [exemplar["labels"] for each in series for exemplar in each["exemplars"]]

    def _filled(self, query):
        return re.sub(r"\$(\w+)", lambda found: self._value_of(found[1]), query)

    def _value_of(self, name):
        if name not in self._values:
            variable = VARIABLES[name]
            is_all = variable["current"]["value"] == ["$__all"]
            every = is_all and (variable["allValue"] or "|".join(self.options(name)))
            self._values[name] = every or variable["current"]["value"]
        return self._values[name]
