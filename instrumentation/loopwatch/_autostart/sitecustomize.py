"""Starts loopwatch in every Python that has this folder on its PYTHONPATH.

That may be any Python on the machine, so this file keeps to old syntax and the standard library.
"""

import os
import sys
from importlib.machinery import PathFinder

_SCRIPT = os.path.basename(getattr(sys, "argv", [""])[0])  # noqa: PTH119 (pathlib is slow to import)
_PACKAGE_MANAGERS = ("conda", "hatch", "nox", "pdm", "pipenv", "pipx", "poetry", "tox")


def _run_shadowed_sitecustomize() -> None:
    """Python runs only the first `sitecustomize` on its path, and this one must not switch off another."""
    here = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120 (pathlib is slow to import)
    folders = [os.path.realpath(entry) for entry in sys.path]
    later = folders[folders.index(here) :] if here in folders else folders
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in later if folder != here])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def is_the_program() -> bool:
    """The first Python to start is, but for a package manager and a shell script's one-liners. See `_program.py`."""
    pid = str(os.getpid())
    is_direct = os.environ.get("_LOOPWATCH_RUN") in (None, pid, str(os.getppid()))
    role = pid if is_direct or _SCRIPT not in ("-c", "-") else "none"
    return _SCRIPT not in _PACKAGE_MANAGERS and os.environ.setdefault("_LOOPWATCH_PROGRAM", role) == pid


def _source() -> str:
    """Where this loopwatch was installed from. Its bare name would fetch whatever an index has under that name."""
    import json
    from pathlib import Path

    packages = Path(__file__).resolve().parents[2]
    if packages.name == "instrumentation":  # an editable install
        return str(packages.parent)
    for record in packages.glob("loopwatch-*.dist-info/direct_url.json"):
        origin = json.loads(record.read_bytes())
        vcs = origin.get("vcs_info")
        return "loopwatch @ " + (f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else str(origin["url"]))
    return "path/to/the/clone"


def install_command() -> str:
    """What installs loopwatch for this Python. An environment that uv has made has no pip."""
    from importlib.util import find_spec
    from pathlib import Path
    from shlex import quote

    source = quote(_source())
    if "UV_RUN_RECURSION_DEPTH" in os.environ and (Path(sys.prefix).parent / "pyproject.toml").exists():
        return f"uv add {source}"
    if find_spec("pip") is None and (Path(sys.prefix) / "CACHEDIR.TAG").exists():
        return f"uv pip install --python {quote(sys.executable)} {source}"
    return f"{quote(sys.executable)} -m pip install {source}"


def _start() -> None:
    if _SCRIPT in _PACKAGE_MANAGERS:  # it only starts the program
        return
    speaks = is_the_program()  # a tool may run another Python and read its output
    try:
        import loopwatch

        loopwatch.instrument()
    except Exception as error:
        if speaks and os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true":
            is_missing = isinstance(error, ImportError) and error.name == "loopwatch"
            what = "is not installed" if is_missing else f"does not start ({error})"
            sys.stderr.write(
                f"loopwatch {what} in this Python ({sys.executable}), so nothing is watched; run: {install_command()}\n"
            )


try:
    _run_shadowed_sitecustomize()
finally:
    _start()
