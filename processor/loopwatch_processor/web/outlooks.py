"""The latest forecast, as the page and the API both use it."""

from msgspec.structs import replace

from loopwatch_processor.learning.forecast import repository
from loopwatch_processor.learning.forecast.model import ForecastReport
from loopwatch_processor.web.visit import Visit


def stored_report(visit: Visit) -> ForecastReport | None:
    """Narrowed to the service and the environment that are asked for."""
    if (report := repository.latest(visit.store.database)) is None:
        return None
    service, environment = visit.given("service"), visit.given("environment")
    kept = [each for each in report.services if service in (None, each.service)]
    return replace(report, services=[each for each in kept if environment in (None, each.environment)])
