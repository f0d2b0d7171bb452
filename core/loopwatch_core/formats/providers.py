"""Which provider a client talks to, and whose format a reply is in."""

from functools import lru_cache
from typing import Final

from loopwatch_core.formats import anthropic, bedrock, gemini, ollama, openai_chat, openai_responses
from loopwatch_core.formats.exchange import ProviderReply
from loopwatch_core.formats.fields import count, field, finish_in, items, text_field
from loopwatch_core.model.replies import ReplyDetails

# The conventions' name, by a word in the name of a client's class or module. A host comes before those that it serves.
_NAMES: Final = {
    "azureopenai": "azure.ai.openai",
    "azurechatopenai": "azure.ai.openai",
    "azure": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "gemini": "gcp.gemini",
    "genai": "gcp.gen_ai",
    "watsonx": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
    **{name: name for name in ("cohere", "deepseek", "groq", "perplexity", "ollama", "anthropic", "openai")},
}


@lru_cache(maxsize=256)
def provider_named(client_class: str) -> str:
    """Empty if the name does not tell."""
    return next((name for word, name in _NAMES.items() if word in client_class.lower()), "")


def read_any_reply(raw: object) -> ProviderReply | None:
    """None unless it is a whole reply, in a format that has a reader."""
    kind = field(raw, "object") or field(raw, "type")
    if kind == "chat.completion" or (
        (choices := items(field(raw, "choices"))) and field(choices[0], "message") is not None
    ):
        return openai_chat.read_reply(raw)
    if kind == "response":
        return openai_responses.read_reply(raw)
    if items(field(raw, "candidates")) or gemini.get(raw, "promptFeedback", "blockReason"):
        return gemini.read_reply(raw)
    if field(raw, "stopReason") and field(raw, "output", "message"):
        return bedrock.read_reply(raw)
    if field(raw, "done") is True and field(raw, "message"):
        return ollama.read_reply(raw)
    return anthropic.read_reply(raw) if kind == "message" and field(raw, "stop_reason") else None


def details_in(raw: object) -> ReplyDetails:
    """Of the provider's own reply, or its last chunk, which some frameworks keep."""
    if (reply := read_any_reply(raw)) is not None:
        return reply.details
    first = next(iter(items(field(raw, "choices"))), raw)
    cached = count(raw, "usage_metadata", "cached_content_token_count")
    return ReplyDetails(finish_in(first), model=text_field(raw, "model"), cache_read_tokens=cached)
