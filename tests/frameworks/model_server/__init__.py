"""A scripted model on loopback. It speaks OpenAI's Chat Completions and Responses, and Anthropic's Messages."""

from tests.frameworks.model_server.script import Call, Turn
from tests.frameworks.model_server.server import ModelServer

__all__ = ["Call", "ModelServer", "Turn"]
