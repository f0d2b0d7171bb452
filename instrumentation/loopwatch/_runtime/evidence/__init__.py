"""Watches what happens below a step: the handlers in the user's code, the log, and the HTTP and database clients.

They only collect, into the open step's `Below`. Core's `outcome.dependencies` judges.
"""

from loopwatch._runtime.evidence import clients, handlers, logged
from loopwatch._runtime.patching.patches import Patches


def install(patches: Patches) -> None:
    """Starts watching, until the patches are undone."""
    handlers.install(patches)
    logged.install(patches)
    clients.install(patches)
