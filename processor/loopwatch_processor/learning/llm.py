"""A client for the OpenAI-compatible endpoint that the user names. There is no default one.

It does not use the `openai` package: this is one POST, and a pin of ours would fight the frameworks' pins.
"""

from http import HTTPStatus
from typing import Any, Final
from urllib.parse import unquote

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, MaxRetryError, ReadTimeoutError

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_core.text import masking
from loopwatch_processor.common.proxies import proxy_for

_PATH: Final = "/chat/completions"
_CONNECT_TIMEOUT: Final = 10.0
_PASSING_TROUBLES: Final = (408, 429, 500, 502, 503, 504, 529)
_LONGEST_PAUSE: Final = 30.0
_LONGEST_REPLY: Final = 1 << 20
_SENT_HEAD: Final = 48_000
_SENT_TAIL: Final = 16_000
_HINTS: Final = {
    401: "Check llm_key.",
    403: "Check llm_key.",
    404: "Check llm_model, and llm_url, which mostly ends in /v1.",
}


class LlmError(UsageError):
    """A request to the model failed. The message never holds the key."""


class LlmRefusedError(LlmError):
    """The endpoint would not take this one request, as when it is too long. Another may succeed."""


class _ReplyMessage(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _ReplyMessage


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class _Retry(urllib3.Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        return min(super().parse_retry_after(retry_after), _LONGEST_PAUSE)


def _pool_for(url: urllib3.util.Url, **options: Any) -> urllib3.PoolManager:
    if (proxy := proxy_for(url.scheme or "", url.host or "")) is None:
        return urllib3.PoolManager(**options)
    try:
        credentials = unquote(urllib3.util.parse_url(proxy).auth or "")
        headers = urllib3.make_headers(proxy_basic_auth=credentials) if credentials else None
        return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
    except HTTPError:
        raise LlmError(f"{url.scheme}_proxy must look like http://HOST:PORT.") from None  # it may hold a password


class Llm:
    """A thread-safe client of one model. Nothing is sent before `ask`. `timeout` is for each attempt."""

    def __init__(self, settings: Settings, timeout: float = 120.0, retries: int = 2, backoff: float = 1.0) -> None:
        if not settings.llm_url or not settings.llm_model:
            raise LlmError(
                "No model is named. Set llm_url and llm_model (LOOPWATCH_LLM_URL, LOOPWATCH_LLM_MODEL) "
                "for an OpenAI-compatible endpoint, and llm_key if it needs one."
            )
        self.model = settings.llm_model
        url = _parsed(settings.llm_url)
        self.endpoint = f"{url.scheme}://{url.netloc}"  # safe to show
        self._url = url._replace(path=(url.path or "").rstrip("/").removesuffix(_PATH) + _PATH).url
        self._key = (settings.llm_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise LlmError("llm_key has a character that cannot be sent in a header.")
        self._timeout = timeout
        self._pool = _pool_for(
            url,
            maxsize=16,
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout),
            retries=_Retry(
                retries,
                allowed_methods=None,
                status_forcelist=_PASSING_TROUBLES,
                backoff_factor=backoff,
                raise_on_status=False,
            ),
        )

    def __enter__(self) -> "Llm":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.clear()

    def ask(self, instructions: str, text: str, max_tokens: int = 512) -> str:
        """The reply, which may be empty. `text` is masked and bounded here; `instructions` must be our own words."""
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": masking.render(text, _SENT_HEAD, _SENT_TAIL)},
        ]
        request: dict[str, Any] = {"model": self.model, "messages": messages}
        status, body = self._post(request | {"temperature": 0, "max_tokens": max_tokens})
        if status == HTTPStatus.BAD_REQUEST and (b"max_completion_tokens" in body or b"temperature" in body):
            status, body = self._post(request)  # reasoning models take neither
        if status != HTTPStatus.OK:
            raise self._error(status, body)
        try:
            return msgspec.json.decode(body, type=_Completion).choices[0].message.content or ""
        except (ValueError, IndexError, RecursionError):
            raise LlmError(
                f"The reply of {self.endpoint} is not a chat completion: {self._shown(body)}. Check llm_url."
            ) from None

    def _post(self, request: dict[str, Any]) -> tuple[int, bytes]:
        try:
            # A redirect is not followed: it would take the text to a host that the user did not name.
            response = self._pool.request(
                "POST", self._url, body=msgspec.json.encode(request), redirect=False, preload_content=False
            )
            body = response.read(_LONGEST_REPLY)
        except HTTPError as error:
            cause = error.reason if isinstance(error, MaxRetryError) else error
            if isinstance(cause, ReadTimeoutError):
                raise LlmError(f"{self.endpoint} did not answer within {self._timeout:g} s.") from None
            why = self._shown(str(getattr(cause, "__cause__", None) or cause).encode())
            raise LlmError(f"Cannot reach {self.endpoint}: {why}. Check llm_url.") from None
        if len(body) == _LONGEST_REPLY:
            response.close()
        response.release_conn()
        return response.status, body

    def _error(self, status: int, body: bytes) -> LlmError:
        hint = "Redirects are not followed: put the new address in llm_url." if status // 100 == 3 else ""
        message = f"{self.endpoint} answered {status}: {self._shown(body)}. {_HINTS.get(status, hint)}"
        return (LlmRefusedError if status in (400, 413, 422) else LlmError)(message.strip())

    def _shown(self, body: bytes) -> str:
        """Some servers repeat the key in their error."""
        text = body.decode("utf-8", "replace")
        text = text.replace(self._key, "***") if self._key else text
        return " ".join(masking.render(text, 240, 60).split()) or "(nothing)"


def _parsed(address: str) -> urllib3.util.Url:
    problem = "llm_url must be an http:// or https:// address with no password in it, such as http://localhost:8080/v1."
    try:
        url = urllib3.util.parse_url(address.strip())
    except LocationParseError:
        raise LlmError(problem) from None
    if url.scheme not in ("http", "https") or not url.host or url.auth:
        raise LlmError(problem)
    return url
