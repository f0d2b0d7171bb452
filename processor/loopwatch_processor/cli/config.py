"""The settings of a command."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from loopwatch_core import settings
from loopwatch_core.errors import UsageError

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help=f"settings file (default: {settings.DEFAULT_CONFIG})")


def load_settings(args: argparse.Namespace) -> settings.Settings:
    """A flag that has a setting's name sets it."""
    flags = {name: value for name, value in vars(args).items() if name in settings.Settings.__struct_fields__}
    named = args.config or os.environ.get(settings.CONFIG_VARIABLE)
    path = Path(named or settings.DEFAULT_CONFIG).expanduser()
    try:
        config = (str(path), path.read_bytes()) if named or path.is_file() else None
    except OSError as error:
        raise UsageError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    return settings.resolve(flags, os.environ, config, settings.refuse)
