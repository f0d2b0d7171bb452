"""Makes the report on every service. As a program, it is the child process that `serve` leaves this work to."""

import os
import sys
import time
from typing import Final

import msgspec

from loopwatch_core.errors import UsageError
from loopwatch_core.settings import Settings
from loopwatch_processor.diff.measures import Scope
from loopwatch_processor.learning.forecast.forecasting import choose, forecast
from loopwatch_processor.learning.forecast.history import DAY, FEWEST_EVALUATIONS, Histories, History
from loopwatch_processor.learning.forecast.outlook import ForecastReport, Outlook
from loopwatch_processor.learning.forecast.reading import histories
from loopwatch_processor.learning.forecast.weeks import compare_weeks
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store

_ONLY_TESTED: Final = " For want of real outcomes, the pass rate is that of test cases and model-labelled evaluations."


def survey(store: Store, settings: Settings, wanted: Filter, now: int) -> ForecastReport:
    with store.database.read() as connection:
        found, left_out = histories(connection, wanted, settings.pass_rate_evaluation, now)
    outlooks = [_outlook(scope, each, settings) for scope, each in found.items()]
    outlooks.sort(key=lambda each: (not (each.forecast and each.forecast.alert), each.service, each.environment))
    return ForecastReport(now, settings.pass_rate_evaluation, outlooks, left_out)


def _outlook(scope: Scope, both: Histories, settings: Settings) -> Outlook:
    past, recent, only_tested = both
    caveat = _ONLY_TESTED if only_tested else ""
    if not recent.has_level(recent.last):
        return Outlook(*scope, None, _why_none(recent, settings.pass_rate_evaluation) + caveat, compare_weeks(past))
    method = choose(past)
    made = forecast(method, recent, recent.last, settings.pass_rate_floor)
    return Outlook(*scope, made, method.reason + caveat, compare_weeks(past))


def _why_none(recent: History, name: str | None) -> str:
    which = "evaluations" if name is None else f"evaluations named {name!r}"
    if count := int(recent.passed(recent.last, DAY).total):
        return f"It takes {FEWEST_EVALUATIONS} {which} in the last 24 hours, and there were {count}."
    return (
        f"The last 24 hours had no {which} that passed or failed. They come from `loopwatch.feedback()`, "
        "`gen_ai.evaluation.result` events and `loopwatch evaluations import`."
    )


def _main() -> int:
    """The settings come on standard input, where no other user can read the database's password."""
    if hasattr(os, "nice"):
        os.nice(10)
    settings = Settings(**msgspec.json.decode(sys.stdin.buffer.read()))
    try:
        with Store.open(settings) as store:
            sys.stdout.buffer.write(msgspec.json.encode(survey(store, settings, Filter(), time.time_ns())))
    except UsageError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(_main())
