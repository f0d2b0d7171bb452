"""One contract for every adapter: the same scenarios, against the real framework and a scripted model.

To add a framework, write `tests/frameworks/drivers/NAME.py` with one subclass of `Driver`, as in `langgraph.py` there.
It is found by itself. Import the framework inside `run`, never at the top of the file. Then:

    pytest tests/frameworks/contract -k NAME
    python -m tests.frameworks.contract.table      # rewrites the table and the notes in docs/frameworks.md

`examples/NAME_agent.py` is run whenever driver NAME's framework is installed. It must exit with 0, need no key and no
network, never import loopwatch, and give every finding whose code its docstring names (at least one).

`run(case)` builds an agent named `AGENT` that has the one tool `case.tool`, points its model at `case.base_url`, asks
it `case.question` in `case.mode`, and returns the final text. It may return an awaitable instead. It lets exceptions
out, and allows at least twelve turns. `case.feature` asks for one thing more, done the framework's own way:

    "trim"       the model gets `case.trim(text)` in place of each tool result
    "interrupt"  the call of the tool pauses the run, to wait for a person
    "handoff"    the model's first turn is `Driver.handoff`; `SPECIALIST` then takes over, and it has the tool
    "guardrail"  a guardrail withholds the tool's good result; the model gets `WITHHELD`, if it is asked again
    "memory"     the run writes to a store whose write calls `case.fail_write()`, and the app swallows that exception
    "fallback"   the agent has a second tool: give it all of `case.tools`

`providers` names the model providers that `run` can use, and `case.provider` is the one to use.

A driver whose adapter can stop a call sets `enforces = True`, and then also runs `test_breakers.py`. `cannot` names
each of `ABILITIES` that its framework has no way to offer, and why.

`scenarios.py` says what must come of each. For tests of your own, `conftest.py` has `watch` and `model_server`, and
`require(...)` skips a test whose framework is missing.
"""

from tests.frameworks.contract.case import AGENT, MODEL, SPECIALIST, WITHHELD, Case
from tests.frameworks.contract.driver import Differs, Driver, require

__all__ = ["AGENT", "MODEL", "SPECIALIST", "WITHHELD", "Case", "Differs", "Driver", "require"]
