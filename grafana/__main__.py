"""Writes the dashboards' JSON."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.dashboards import ALL
from grafana.layout import build
from loopwatch_core.errors import UsageError
from loopwatch_processor.alerts.thresholds import SHIPPED, load

_COMMITTED: Final = Path(__file__).parent / "json"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m grafana", description=__doc__)
    parser.add_argument("--thresholds", type=Path, default=SHIPPED, metavar="FILE", help="the alerts' thresholds file")
    parser.add_argument("--out", type=Path, default=_COMMITTED, metavar="DIR", help="default: grafana/json")
    args = parser.parse_args(arguments)
    try:
        thresholds = load(args.thresholds)
        args.out.mkdir(parents=True, exist_ok=True)
        for board in (describe(thresholds) for describe in ALL):
            text = json.dumps(build(board, thresholds.links.page), cls=JSONEncoder, indent=2, sort_keys=True)
            (args.out / f"{board.name}.json").write_text(text + "\n", encoding="utf-8")
    except (UsageError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
