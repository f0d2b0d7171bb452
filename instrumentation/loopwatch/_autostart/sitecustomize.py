"""Starts loopwatch in every Python that has this folder on its PYTHONPATH.

That may be any Python on the machine, so this file keeps to old syntax and the standard library.
"""

import os
import sys
from importlib.machinery import PathFinder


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


def _start() -> None:
    try:
        import loopwatch

        loopwatch.instrument()
    except Exception as error:
        # A tool may run another Python and read its output, so under `loopwatch run` only the program itself warns.
        if os.environ.get("_LOOPWATCH_RUN") in (None, str(os.getpid())):
            sys.stderr.write(f"loopwatch: not started ({error}); install it for {sys.executable}\n")


try:
    _run_shadowed_sitecustomize()
finally:
    _start()
