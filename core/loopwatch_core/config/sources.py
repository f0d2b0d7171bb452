"""Gathers the settings from the file, the environment and the flags."""

import re
from collections.abc import Callable, Mapping
from typing import Final

from msgspec.structs import replace

from loopwatch_core import lexicon
from loopwatch_core.config.schema import Settings
from loopwatch_core.config.values import convert, unknown
from loopwatch_core.errors import UsageError

PREFIX: Final = "LOOPWATCH_"
CONFIG_VARIABLE: Final = "LOOPWATCH_CONFIG"
DEFAULT_CONFIG: Final = "loopwatch.yaml"
_FIELDS: Final = Settings.__struct_fields__


def resolve(
    flags: Mapping[str, object],
    environ: Mapping[str, str],
    config: tuple[str, bytes] | None,
    complain: Callable[[str], None],
) -> Settings:
    """The settings that the file, the environment and the flags give together.

    `config` is a file's name and content. A bad setting goes to `complain`, and is left out if that returns.
    """
    given = [
        *(_from_config(*config, complain) if config else ()),
        *_from_environment(environ, complain),
        *((name, value, "--" + name.replace("_", "-")) for name, value in flags.items() if value is not None),
    ]
    values = {}
    for name, value, origin in given:
        try:
            values[name] = convert(name, value, lambda message, origin=origin: complain(f"{origin}: {message}"))  # type: ignore[misc]
        except ValueError as error:
            complain(f"{origin}: {error}")
    return Settings(**values)


def use_lexicons(settings: Settings, read: Callable[[str], bytes], complain: Callable[[str], None]) -> None:
    """Puts the rules of the user's lexicon files in force. A file with a fault goes to `complain`, and is left out."""
    lexicon.use(read_lexicons(settings, read, complain))


def read_lexicons(
    settings: Settings, read: Callable[[str], bytes], complain: Callable[[str], None]
) -> list[lexicon.LexiconRule]:
    rules = []
    for path in settings.lexicons:
        try:
            rules += _rules_in_file(read(path))
        except OSError as error:
            complain(f"lexicons: cannot read {error.filename or path}: {error.strerror}")
        except ValueError as error:
            complain(f"{path}: {error}")
    return [replace(rule, id=f"declared.{rule.id.removeprefix('declared.')}") for rule in rules]


def _rules_in_file(content: bytes) -> list[lexicon.LexiconRule]:
    import yaml

    from loopwatch_core.config.safe_yaml import BoundedLoader
    from loopwatch_core.lexicon.files import rules_in

    try:
        return rules_in(yaml.load(content, BoundedLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"it is not valid YAML{_fault_in(error)}") from error


def refuse(message: str) -> None:
    """The `complain` of commands. Inside an agent a bad setting is only a warning."""
    raise UsageError(message)


def _from_config(path: str, content: bytes, complain: Callable[[str], None]) -> list[tuple[str, object, str]]:
    import yaml  # only now, to keep the start of an agent with no file quick

    from loopwatch_core.config.safe_yaml import BoundedLoader

    try:
        document = yaml.load(content, BoundedLoader)
    except (yaml.YAMLError, RecursionError) as error:
        complain(f"{path} is not valid YAML{_fault_in(error)}")
        return []
    if document is not None and not isinstance(document, dict):
        complain(f"{path} must hold `key: value` lines, such as `settle: 15s`")
        return []
    given: list[tuple[str, object, str]] = []
    for key, value in (document or {}).items():
        name = str(key).replace("-", "_")
        if name not in _FIELDS:
            complain(f"{path}: {unknown(str(key), _FIELDS)}")
        elif value is not None:
            given.append((name, value, f"{path}: {key}"))
    return given


def _fault_in(error: Exception) -> str:
    """Without the text that PyYAML quotes, which may be a token."""
    mark = getattr(error, "problem_mark", None)
    if "end of stream" in str(getattr(error, "problem", "")):  # what was left open is where the fault is
        mark = getattr(error, "context_mark", None) or mark
    problem = re.sub(r" '.{2,}'", "", getattr(error, "problem", None) or getattr(error, "reason", None) or "")
    return (f" at line {mark.line + 1}, column {mark.column + 1}" if mark else "") + (problem and f": {problem}")


def _from_environment(environ: Mapping[str, str], complain: Callable[[str], None]) -> list[tuple[str, object, str]]:
    known = {PREFIX + name.upper(): name for name in _FIELDS}
    given: list[tuple[str, object, str]] = []
    for variable, value in environ.items():
        if not variable.startswith(PREFIX) or variable == CONFIG_VARIABLE or not value.strip():
            continue
        if variable in known:
            given.append((known[variable], value.strip(), variable))
        # Kubernetes sets such variables for every Service whose name starts with loopwatch.
        elif not re.search(r"_SERVICE_(?:HOST|PORT)|_PORT(?:_\d+_(?:TCP|UDP)|$)", variable):
            complain(unknown(variable, (*known, CONFIG_VARIABLE), PREFIX))
    return given
