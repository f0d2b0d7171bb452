"""What a tool's name says about what it should return."""

import re
from functools import lru_cache

# Some frameworks have the model give its answer as a call.
FINAL_ANSWERS = frozenset({"final_answer", "final_result", "final_output"})

_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[一-鿿]{2}")
_LOOK_UP_WORDS = frozenset(
    "browse calculate cat check compute count describe download extract fetch find forecast geocode get grep "
    "inspect list load locate look lookup ls parse query read recall retrieve retriever scrape search select show "
    "summarize translate view weather autocomplete suggest buscar obtener obter consultar listar chercher "
    "rechercher suchen suche 查询 搜索 获取 读取 检索 查找".split()
)
_ACTION_WORDS = frozenset(
    "add append book cancel clear close create delete insert invite log mark notify post publish put record remove "
    "reset save schedule send set store submit update upload upsert write 发送 删除 保存 创建 更新".split()
)
_QUOTING_WORDS = frozenset("cat diff file files grep head log logs tail traceback stacktrace email emails".split())
_PROSE_WORDS = frozenset(
    "search retrieve retriever recall browse scrape read news headline headlines article articles wiki wikipedia "
    "doc docs document faq help kb knowledge manual guide policy policies rules terms review reviews comment "
    "comments tweet tweets post posts joke quote quotes fact facts lyrics poem story advice horoscope note notes "
    "memory memories message messages ticket tickets issue issues incident incidents alert alerts summary "
    "description definition define word dictionary title film movie book books song text transcript think "
    "generate draft compose chat llm buscar busca noticias ayuda ajuda pesquisar rechercher recherche chercher "
    "actualites aide suchen suche nachrichten handbuch hilfe poisk novosti 搜索 检索 新闻 検索".split()
)
_SPEAKING_WORDS = frozenset(
    "answer ask complete display done end escalate exit finish handoff hang message notify post present render reply "
    "respond say send show speak stop submit tell transfer wait 发送 回复".split()
)
_REPORTING_WORDS = {
    **dict.fromkeys(("status", "state", "health", "poll", "wait", "monitor", "progress"), "status"),
    **dict.fromkeys(("test", "tests", "pytest", "unittest", "jest", "specs", "suite", "ci", "verify"), "tests"),
    **dict.fromkeys(("lint", "linter", "typecheck", "mypy", "ruff", "eslint", "diff"), "checks"),
    **dict.fromkeys(("task", "agent", "subagent", "ask", "delegate", "explain", "research", "expert"), "answers"),
    **dict.fromkeys(
        "translate translator translation summarize summarise rewrite paraphrase echo transcribe ocr traducir traduzir "
        "traduire uebersetzen ubersetzen perevod 翻译 翻訳".split(),
        "rewrites",
    ),
}
_HANDOFF = re.compile(r"(?:transfer_(?:back_)?to_|hand_?off_to_|handoff to )(.+)|handoff$")


def name_parts(name: str) -> list[str]:
    return [part.lower() for part in _NAME_PART.findall(name[:128])]


@lru_cache(maxsize=1024)
def reads_as_look_up(name: str) -> bool:
    """The first verb decides: `get_order` and `github_search` look something up, and `add_to_list` does not."""
    verbs = (part for part in name_parts(name) if part in _LOOK_UP_WORDS or part in _ACTION_WORDS)
    verb = next(verbs, None)
    return verb in _LOOK_UP_WORDS if verb else name_parts(name)[-1:] in (["status"], ["info"], ["details"], ["history"])


@lru_cache(maxsize=1024)
def reads_as_action(name: str) -> bool:
    """Whether it is there to change something, as `book_meeting` is."""
    return not reads_as_look_up(name) and not _ACTION_WORDS.isdisjoint(name_parts(name))


@lru_cache(maxsize=1024)
def reads_as_quoting(name: str) -> bool:
    """Whether it hands back other people's text, which may well end in an error of its own."""
    parts = name_parts(name)
    return not _QUOTING_WORDS.isdisjoint(parts) and (reads_as_look_up(name) or _ACTION_WORDS.isdisjoint(parts))


@lru_cache(maxsize=1024)
def returns_prose(name: str) -> bool:
    """Whether it hands back sentences that others wrote, as `get_news` and `refund_policy` do."""
    return not (_PROSE_WORDS.isdisjoint(name_parts(name)) or reads_as_action(name))


@lru_cache(maxsize=1024)
def fetches_logs(name: str) -> bool:
    parts = name_parts(name)
    return ("logs" in parts and not reads_as_action(name)) or ("log" in parts and reads_as_look_up(name))


@lru_cache(maxsize=1024)
def validates(name: str) -> bool:
    """Whether "invalid" is one of its answers."""
    parts = name_parts(name)
    return parts[:1] == ["is"] or not {"validate", "validator", "valid"}.isdisjoint(parts)


def reads_as_speaking(name: str) -> bool:
    """Whether it addresses the user or ends the turn, so that the model need say no more: `send_reply`, `finish`."""
    known = (part for part in name_parts(name) if part in _SPEAKING_WORDS or part in _LOOK_UP_WORDS)
    return next(known, "") in _SPEAKING_WORDS


@lru_cache(maxsize=1024)
def reporting_role(name: str) -> str:
    """Why a tool speaks of failures that are not its own: `status`, `tests`, `checks`, `answers` or `rewrites`."""
    parts = name_parts(name)
    roles = [_REPORTING_WORDS[part] for part in parts if part in _REPORTING_WORDS]
    if not roles or not _ACTION_WORDS.isdisjoint(parts):  # `update_status` acts
        return ""
    return "status" if "status" in roles else roles[0]


@lru_cache(maxsize=1024)
def handoff_target(name: str) -> str | None:
    """Who a handoff tool hands over to ("" if its name does not say), or None for any other tool."""
    named = _HANDOFF.match(name)
    # A transfer to a person or an account is an ordinary call to another system, and can fail like one.
    if named is None or any(word in name for word in ("human", "account", "wallet", "bank", "saving")):
        return None
    return named[1] or ""


@lru_cache(maxsize=1024)
def asks_a_person(name: str) -> bool:
    parts = name_parts(name)
    return "human" in parts or "escalate" in parts or parts[:2] == ["ask", "user"]
