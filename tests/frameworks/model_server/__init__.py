"""A scripted model on loopback. It speaks the APIs of OpenAI, Anthropic, Bedrock, Gemini and Ollama."""

from tests.frameworks.model_server.script import Call, Turn
from tests.frameworks.model_server.server import ModelServer

__all__ = ["Call", "ModelServer", "Turn"]
