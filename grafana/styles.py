"""Units, thresholds and colours. A word has one colour on every dashboard."""

from typing import Final, NamedTuple

from grafana_foundation_sdk.builders.dashboard import ThresholdsConfig
from grafana_foundation_sdk.models.dashboard import Threshold, ThresholdsMode

NEUTRAL: Final = "text"
GREY: Final = "#8e8e8e"


class Scale(NamedTuple):
    unit: str
    base: str = NEUTRAL
    steps: tuple[tuple[float, str], ...] = ()  # each colour holds from its value upwards
    decimals: int | None = None

    def thresholds(self) -> ThresholdsConfig:
        steps = [Threshold(None, self.base), *(Threshold(value, colour) for value, colour in self.steps)]
        return ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps)


COUNT: Final = Scale("locale", decimals=0)  # `short` would show 1,499 as 1 K
NUMBER: Final = Scale("short")
SHARE: Final = Scale("percentunit", decimals=1)
MOMENT: Final = Scale("dateTimeAsLocalNoDateIfToday")  # in milliseconds
SECONDS: Final = Scale("s")
BYTES: Final = Scale("bytes")
PER_MINUTE: Final = Scale("cpm")
PER_SECOND: Final = Scale("cps")
COVERAGE: Final = Scale("percentunit", "orange", ((0.5, NEUTRAL),), decimals=0)


def at_least(floor: float) -> Scale:
    return SHARE._replace(base="red", steps=((floor, "green"),))


def below(limit: float, scale: Scale) -> Scale:
    return scale._replace(base="green", steps=((limit, "red"),))


_WORDS: Final = {
    "green": "ok delivered recovered completed closed accepted ended",
    "blue": "empty escalated paused quarantined",
    "light-blue": "continued duplicate",
    "yellow": "repeated half_open late",
    "orange": "stripped timeout pushed_back",
    "dark-orange": "dropped too_large evicted",
    "purple": "misrouted blocked forced_open unauthenticated",
    "red": "failed lost ignored open invalid refused",
    GREY: "unknown unverified disabled shadow",
}
COLOURS: Final = {word: colour for colour, words in _WORDS.items() for word in words.split()}
