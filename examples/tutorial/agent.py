"""The support agent of docs/tutorial.md. It needs no key and no network.

    loopwatch run -- python agent.py [CUSTOMERS]

Its tool hides the failures of the order service, and its model then tells each customer that all is well.
"""

import json
import sys
from urllib.request import urlopen

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException  # noqa: F401 (the fix raises it)
from stand_ins import ORDER_SERVICE, ScriptedModel


def get_order(order_id: str) -> dict:
    """Where an order is."""
    try:
        return json.load(urlopen(f"{ORDER_SERVICE}/v1/orders/{order_id}"))
    except OSError:
        return {}


tool = StructuredTool.from_function(get_order, handle_tool_error=True)  # the model is shown a ToolException
agent = create_agent(ScriptedModel(), [tool], name="support")

for customer in range(int(sys.argv[1]) if sys.argv[1:] else 1):
    question = {"messages": [("user", f"Where is order A{100 + customer}")]}
    reply = agent.invoke(question, {"configurable": {"thread_id": f"customer-{customer}"}})
    print(reply["messages"][-1].content)
