import json
from contextlib import nullcontext

from tests.frameworks.contract import MODEL
from tests.frameworks.contract.hand_written import OFFERED, SCHEMA
from tests.frameworks.drivers._declared import Declaring
from tests.frameworks.drivers._providers import bedrock_client
from tests.frameworks.model_server import Call

TOOLS = {"tools": [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in OFFERED]}


class Bedrock(Declaring):
    title = "Bedrock client (boto3)"
    module = "boto3"
    modes = ("sync", "stream")
    providers = ("Bedrock",)
    notes = """
        This covers `converse` and `converse_stream`, but not `invoke_model`, agents that Bedrock hosts, or
        aiobotocore.
    """

    def client(self, case):
        return nullcontext(bedrock_client(case.origin))

    def ask(self, client, messages, case):
        listed = [each | {"content": [{"text": each["content"]}]} for each in messages[:1]] + messages[1:]
        request = {"modelId": MODEL, "messages": listed, "toolConfig": TOOLS}
        if not case.streams:
            return client.converse(**request)["output"]["message"]["content"]
        blocks = {}
        for event in client.converse_stream(**request)["stream"]:
            if start := event.get("contentBlockStart"):
                blocks[start["contentBlockIndex"]] = {"toolUse": start["start"]["toolUse"] | {"input": ""}}
            elif piece := event.get("contentBlockDelta"):
                block, delta = blocks.setdefault(piece["contentBlockIndex"], {"text": ""}), piece["delta"]
                if "text" in delta:
                    block["text"] += delta["text"]
                else:
                    block["toolUse"]["input"] += delta["toolUse"]["input"]
        for use in (block["toolUse"] for block in blocks.values() if "toolUse" in block):
            use["input"] = json.loads(use["input"])
        return list(blocks.values())

    def read(self, blocks):
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        calls = [Call(use["name"], use["input"], use["toolUseId"]) for use in uses]
        return "".join(block.get("text", "") for block in blocks), calls, [{"role": "assistant", "content": blocks}]

    def results(self, results):
        blocks = [
            {
                "toolResult": {
                    "toolUseId": call_id,
                    "content": [{"text": text}],
                    "status": "error" if raised else "success",
                }
            }
            for call_id, text, raised in results
        ]
        return [{"role": "user", "content": blocks}]
