"""What changed between two periods or versions."""

import threading
import time
from typing import Final

from werkzeug import Response

from loopwatch_processor.compare.question import PARAMETERS, Question, answer
from loopwatch_processor.compare.render import json_diff
from loopwatch_processor.web.filters import ZONE, refuse_others, time_given
from loopwatch_processor.web.visit import Route, Visit, as_json

_TIMES: Final = ("baseline", "candidate", "at")
_ONE_AT_A_TIME: Final = threading.Lock()  # each takes much memory, and its share of the processor from judging


def diff(visit: Visit) -> Response:
    refuse_others(visit, *PARAMETERS)
    asked = {name: time_given(visit, name) if name in _TIMES else visit.given(name) for name in PARAMETERS}
    question = Question(**asked, zone=ZONE)
    with _ONE_AT_A_TIME:
        return as_json(json_diff(answer(visit.store, question, time.time_ns())))


ROUTES: Final = [Route("/api/v1/diff", diff)]
