"""A model step's verdict, from why the model stopped and what its reply holds. A provider sends all these with 200."""

import json
import logging
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Final

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from loopwatch_core.model.prompts import Reply
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.notices import is_written_call
from loopwatch_core.outcome.reasons import as_code
from loopwatch_core.outcome.verdicts import OK, PAUSED, Verdict, judge_raised
from loopwatch_core.vocabulary import MODELS_FAULTS, Reason

log = logging.getLogger(__name__)

# The words of OpenAI, Anthropic, Gemini, Bedrock, Cohere, Mistral, DeepSeek and Zhipu, and of the layers above them.
_FAULTS: Final[dict[Reason, str]] = {
    "truncated": "length max_tokens max_output_tokens model_length model_context_window_exceeded continuation "
    "max_messages reasoning_deadline_exceeded too_many_tool_calls",
    "filtered": "content_filter content_filtered refusal safety recitation language blocklist prohibited_content spii "
    "image_safety image_prohibited_content image_recitation escalation pup_limited_disabled model_armor jailbreak "
    "guardrail_intervened error_toxic sensitive",
    "malformed_call": "malformed_function_call unexpected_tool_call malformed_response schema_enforcement_failed "
    "malformed_tool_use malformed_model_output",
    "timeout": "server_timeout",
    "unavailable": "network_error insufficient_system_resource",
    "error_result": "error missing_thought_signature",
}
FAULTY_FINISHES: Final = {word: reason for reason, words in _FAULTS.items() for word in words.split()}
_GOES_ON: Final = frozenset({"pause_turn", "compaction", "steered", "continued"})  # a further request gets the rest
_STOPPED_BY_USER: Final = frozenset({"abort", "aborted", "cancelled", "canceled"})
_ASKS: Final = frozenset({"tool_call", "tool_calls", "tool_use", "function_call", "function_calls"})

_PLAIN_PARTS: Final = frozenset(
    "text output_text refusal thinking redacted_thinking reasoning text_reasoning usage function function_call "
    "tool_use tool_call tool-call tool_call_chunk invalid_tool_call custom_tool_call".split()
)
_HOSTED_PART: Final = re.compile(
    r"server_tool|builtin-tool|native-tool|mcp_(?:call|tool)|search|code_(?:int|exec)|web_"
)

_LABEL_TOKENS: Final = 5  # a limit this low is set on purpose, to get a label or to test the connection
_LABEL_BYTES: Final = 20
_LOW_LIMIT: Final = 16  # the lowest that some APIs take

EMPTY_REPLY: Final = Verdict("failed", "empty_reply", True, rule="structure.empty_reply")
WRITTEN_CALL: Final = Verdict("failed", "malformed_call", True, rule="endings.written_call")
BROKEN_ARGUMENTS: Final = Verdict("failed", "malformed_call", True, rule="structure.broken_arguments")
_ERROR_BODY: Final = "structure.error_body"
_REFUSAL: Final = Verdict("failed", "filtered", True, "refusal", "flag.refusal")

_check_json: Final = msgspec.json.Decoder(msgspec.Raw).decode


class ReplyDetails(Struct, gc=False):
    """What is known of a model call beside its text and its requests. Each default stands for "not known"."""

    finish_reason: str = ""
    refused: bool = False
    error: Raised | None = None  # that the reply held in place of an answer
    has_other: bool = False  # it holds an image, sound or parsed data; reasoning is nothing that an agent can use
    hosted: bool = False  # the provider ran tools of its own
    ends_in_call: bool = False  # so a limit cut that call, even if its arguments look whole
    tools: Collection[str] | None = None  # the names on offer
    max_tokens: int | None = None

    provider: str = ""
    model: str = ""  # that answered
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None

    def note_part(self, kind: str) -> bool:
        """Takes the type of a part of the reply, in any provider's words, and says whether it is a hosted tool's."""
        if kind in _PLAIN_PARTS:
            return False
        is_hosted = _HOSTED_PART.search(kind) is not None
        self.has_other, self.hosted = True, self.hosted or is_hosted
        return is_hosted

    def over(self, other: "ReplyDetails") -> "ReplyDetails":
        """These, with the other's wherever these do not know."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return ReplyDetails(*[mine if mine or theirs is None else theirs for mine, theirs in pairs])


def whole_input(input_tokens: int, cached_tokens: int) -> int:
    """The prompt's tokens. A count that is below that of the cached ones cannot include them."""
    return input_tokens + cached_tokens if input_tokens < cached_tokens else input_tokens


def plain_finish(finish_reason: str) -> str:
    """`FinishReason.MAX_TOKENS` is `max_tokens`, and `content-filter` is `content_filter`."""
    return finish_reason.rpartition(".")[2].lower().replace("-", "_")


@lru_cache(maxsize=256)
def is_ordinary(finish_reason: str) -> bool:
    """Whether the model stopped because it had said all that it wanted to."""
    finish = plain_finish(finish_reason)
    return not (finish in FAULTY_FINISHES or finish in _GOES_ON or finish in _STOPPED_BY_USER)


def asks_for_calls(finish_reason: str) -> bool:
    return plain_finish(finish_reason) in _ASKS


def goes_on(finish_reason: str) -> bool:
    return plain_finish(finish_reason) in _GOES_ON


def is_unusable(step: Step) -> bool:
    """Whether a model call's request succeeded and its reply failed."""
    verdict = step.verdict
    came_with_200 = verdict.silent or verdict.reason in MODELS_FAULTS or verdict.rule == _ERROR_BODY
    return verdict.outcome == "failed" and came_with_200


def judge_reply(step: Step, details: ReplyDetails, arguments: Sequence[object] = ()) -> Verdict:
    """Gives a model step's verdict, and makes its `reply` say what the agent can use of it.

    `step.reply` is None where the content cannot be seen. `arguments` are its requests', as the model wrote them.
    """
    finish, reply = plain_finish(details.finish_reason), step.reply
    fault = FAULTY_FINISHES.get(finish)
    if step.raised is not None:
        verdict = judge_raised(step.raised)
        if verdict.outcome == "failed" and details.error is not None:  # the framework choked on a body with no reply
            return _judge_error_body(details.error, silent=False)
        if fault is None and reply is not None and _judge_content(reply, finish, details, ()) is EMPTY_REPLY:
            fault = "empty_reply"
        if verdict.outcome != "failed" or fault not in MODELS_FAULTS:
            return verdict
        return Verdict("failed", fault, False, as_code(finish), "flag.finish_reason")  # the framework raised for it
    if details.error is not None:
        step.reply = Reply([])
        return _judge_error_body(details.error, silent=True)
    if finish in _GOES_ON or finish in _STOPPED_BY_USER:
        step.reply = Reply(reply.requests, hosted=details.hosted) if reply is not None else None  # it is no answer
        return OK if finish in _GOES_ON else PAUSED
    if reply is not None:
        reply.hosted |= details.hosted
    if fault is not None and not (fault == "truncated" and _is_label(reply, details)):
        if fault == "truncated" and reply is not None and reply.requests:
            reply.cut = details.ends_in_call or not (
                arguments and isinstance(last := arguments[-1], str) and _is_json(last)
            )
        return Verdict("failed", fault, True, as_code(finish), "flag.finish_reason")
    if details.refused:
        return _REFUSAL
    return OK if reply is None or fault else _judge_content(reply, finish, details, arguments)


def _judge_error_body(error: Raised, *, silent: bool) -> Verdict:
    stated = judge_raised(error)
    reason = "error_result" if stated.reason in (None, "exception") else stated.reason
    return Verdict("failed", reason, silent, stated.code, _ERROR_BODY)


def _judge_content(reply: Reply, finish: str, details: ReplyDetails, arguments: Sequence[object]) -> Verdict:
    if reply.requests:
        for given in arguments:
            if is_broken(given):
                reply.cut = given is arguments[-1] and not str(given).rstrip().endswith("}")
                return BROKEN_ARGUMENTS
        return OK
    if not reply.answer or reply.answer.isspace():
        reply.answer = ""
        return OK if details.has_other or reply.hosted or finish in _ASKS else EMPTY_REPLY
    if is_written_call(reply.answer, details.tools):
        reply.answer = ""
        return WRITTEN_CALL
    return OK


def _is_label(reply: Reply | None, details: ReplyDetails) -> bool:
    """Whether the limit was meant to cut the reply, as a classifier's is."""
    if reply is not None and reply.requests:
        return False
    limit = details.max_tokens or details.output_tokens or 0  # a reply that was cut is as long as its limit
    if 0 < limit <= _LABEL_TOKENS:
        return True
    label = reply.answer.strip() if reply is not None else ""
    return limit <= _LOW_LIMIT and len(label.split()) == 1 and len(label.encode("utf-8", "replace")) <= _LABEL_BYTES


def is_broken(arguments: object) -> bool:
    """Whether a call's arguments were meant as JSON, and are not."""
    return isinstance(arguments, str) and arguments.startswith('{"') and not _is_json(arguments)


def _is_json(text: str) -> bool:
    try:
        _check_json(text)
    except (ValueError, RecursionError):
        try:
            json.loads(text, strict=False)  # frameworks take a line break inside a string
        except (ValueError, RecursionError) as error:
            log.debug("a call's arguments are not JSON: %s", type(error).__name__)
            return False
    return True
