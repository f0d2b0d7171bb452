"""The real rules, made from a thresholds file whose windows a test can wait for."""

import json

from loopwatch_processor.cli import main

WINDOWS = {
    "evaluate_every": "1s",
    "short": "10s",
    "medium": "30s",
    "long": "2h",
    "history": "2h",
    "hold": "1s",
    "long_hold": "30s",
}


def quick_rules(directory, page="http://localhost:9464", **windows):
    """The path of the rule file."""
    source = directory / "thresholds.yaml"
    source.write_text(json.dumps({"links": {"page": page}, "windows": WINDOWS | windows}))
    assert main(["rules", "--thresholds", str(source)]) == 0
    return directory / "rules.yml"
