"""Reads the settings file and the environment, which core leaves to its callers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from loopwatch_core import config, lexicon
from loopwatch_core.errors import UsageError


class Configuration(NamedTuple):
    settings: config.Settings
    lexicons: list[lexicon.LexiconRule]


def read_settings(flags: Mapping[str, Any], config_file: str | None = None) -> config.Settings:
    """The settings, with their lexicons put in force."""
    settings, lexicons = read_configuration(flags, config_file)
    lexicon.use(lexicons)
    return settings


def read_configuration(flags: Mapping[str, Any], config_file: str | None) -> Configuration:
    """It changes nothing. A file that was named must exist, and the default one need not."""
    named = config_file or os.environ.get(config.CONFIG_VARIABLE)
    path = Path(named or config.DEFAULT_CONFIG).expanduser()
    try:
        file = (str(path), path.read_bytes()) if named or path.is_file() else None
    except OSError as error:
        raise UsageError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    settings = config.resolve(flags, os.environ, file, config.refuse)

    def read(name: str) -> bytes:
        return (path.parent / Path(name).expanduser()).read_bytes()

    return Configuration(settings, config.read_lexicons(settings, read, config.refuse))
