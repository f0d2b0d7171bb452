import pytest
from pydantic import BaseModel

from tests.frameworks.contract.case import FALLBACK, TOOL

GOODBYE = "The weather desk is closed."
FAILED, BLOCKED = (TOOL, "failed", "timeout"), (TOOL, "blocked", "breaker_open")
FALLS_BACK = {TOOL: {"on_open": "fallback", "fallback": FALLBACK}}
either_answer = pytest.mark.parametrize("allows", [True, False])


class Weather(BaseModel):
    sky: str
