"""Settings: flags, then LOOPWATCH_* variables, then loopwatch.yaml, then defaults. Callers do the file reading.

pydantic-settings is not used: it took 150 ms to import, and would pin pydantic beside the frameworks' own pins.
"""

from loopwatch_core.config.schema import Settings
from loopwatch_core.config.sources import (
    CONFIG_VARIABLE,
    DEFAULT_CONFIG,
    PREFIX,
    read_lexicons,
    refuse,
    resolve,
    use_lexicons,
)
from loopwatch_core.config.values import seconds

__all__ = [
    "CONFIG_VARIABLE",
    "DEFAULT_CONFIG",
    "PREFIX",
    "Settings",
    "read_lexicons",
    "refuse",
    "resolve",
    "seconds",
    "use_lexicons",
]
