"""Sets the clock five years back in each Python that has this folder on its path.

Data that is saved under it is past every horizon of the product from the first day, so a test that passes on it then
does not begin to fail as the data ages.
"""

import sys
import time

_BACK = 5 * 365 * 86400
_now, _now_ns = time.time, time.time_ns


def _past():
    is_grpc = sys._getframe(1).f_globals.get("__name__", "").startswith("grpc")  # its deadlines go to C code
    return _now() if is_grpc else _now() - _BACK


time.time = _past
time.time_ns = lambda: _now_ns() - _BACK * 10**9
