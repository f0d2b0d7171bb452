"""Reads the settings file and the environment, which core leaves to its callers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from loopwatch_core import config
from loopwatch_core.errors import UsageError


def read_settings(flags: Mapping[str, Any], config_file: str | None = None) -> config.Settings:
    """The settings in force. A file that was named must exist, and the default one need not."""
    named = config_file or os.environ.get(config.CONFIG_VARIABLE)
    path = Path(named or config.DEFAULT_CONFIG).expanduser()
    try:
        file = (str(path), path.read_bytes()) if named or path.is_file() else None
    except OSError as error:
        raise UsageError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    settings = config.resolve(flags, os.environ, file, config.refuse)
    config.use_lexicons(settings, lambda name: (path.parent / Path(name).expanduser()).read_bytes(), config.refuse)
    return settings
