"""What a call set out to do: its tool, or else the command that a shell ran or the inner tool that a proxy called."""

import re
from functools import lru_cache
from typing import Final, NamedTuple

from loopwatch_core.lexicon import Lexicon
from loopwatch_core.lexicon.matching import clear_on_change
from loopwatch_core.model.arguments import Arguments
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.tool_names import name_parts, reads_as_look_up

ANSWERS: Final = Lexicon("answers")

_OUTAGES: Final = ("timeout", "unavailable", "rate_limited")
_SHELLS: Final = frozenset({"bash", "sh", "zsh", "shell", "terminal", "powershell"})
_HERE_DOCUMENT: Final = re.compile(r"""<<-? ?['"]?(\w{1,32})""")
_TOKEN: Final = re.compile(r"""(?:[^\s;&|"']|"[^"]{0,512}"|'[^']{0,512}'|(?<=>)&)+|&&|\|\||[;|\n]""")
_SETS_UP: Final = frozenset("cd pushd export source . set echo true sleep rm".split())
_LAUNCHERS: Final = frozenset("sudo env time timeout nohup npx uv uvx poetry run exec bash sh zsh".split())
_HAS_SUBCOMMANDS: Final = frozenset("git npm yarn pnpm pip cargo go docker kubectl make gh apt dotnet mvn".split())
_PYTHON: Final = re.compile(r"(python|pip)[\d.]{0,5}")


class Command(NamedTuple):
    program: str  # with its subcommand, as in "git push"
    operands: frozenset[str]


class Action(NamedTuple):
    name: str  # of the tool, or of the inner one
    commands: tuple[Command, ...]  # those of a shell's line that do its work
    deed: str  # the lexicon's word for what it does, such as "send"; "" if the name does not say
    subject: frozenset[str]  # stems of the other words in its name
    is_look_up: bool
    is_search: bool  # finding nothing is one of its answers


def action_of(call: Step) -> Action:
    return _action(call.name, call.arguments, call.kind in ("retrieval", "memory_read"))


def is_same_action(earlier: Step, later: Step) -> bool:
    """Whether a later call of one tool, or of its fallback, is another go at the same thing."""
    if earlier.arguments is None or later.arguments is None:
        return False
    if earlier.arguments.digest == later.arguments.digest:
        return True
    mine, theirs = action_of(earlier), action_of(later)
    if mine.commands and theirs.commands:
        # A line's exit code is its last command's. With no operands, a command such as `pytest` covers them all.
        program, operands = mine.commands[-1]
        same = [other.operands for other in theirs.commands if other.program == program]
        if operands or any(same):
            return any(not (operands and others) or not operands.isdisjoint(others) for others in same)
        if not same:
            return False
    elif earlier.name == later.name and mine.name not in (earlier.name, theirs.name):
        return False
    return earlier.arguments.overlaps(later.arguments)


def makes_up_for(call: Step, failure: Step) -> bool:
    """Whether a call that worked may have done the failed one's work in another way."""
    mine, theirs = action_of(failure), action_of(call)
    if mine.name == theirs.name and not mine.commands:  # with other arguments, which mend only the caller's own fault
        return failure.verdict.reason not in _OUTAGES
    if mine.commands or (mine.deed and not theirs.commands):
        is_alike = not (mine.subject and theirs.subject) or not mine.subject.isdisjoint(theirs.subject)
        return bool(mine.deed) and mine.deed == theirs.deed and is_alike
    if theirs.commands or not mine.subject.isdisjoint(theirs.subject):
        return True  # a shell can do anything
    return any(mentions(part.excerpt, failure) for part in (call.arguments, call.result) if part is not None)


def mentions(text: str, call: Step) -> bool:
    """Whether the text names what the call is about."""
    lowered = text.lower()
    return any(word in lowered for word in action_of(call).subject)


def is_thinking(answer: str) -> bool:
    """Whether a reply with no call is the model's note to itself, which no user gets."""
    if ANSWERS.find("answer_opening", answer[:24]) is None:
        return False
    return ANSWERS.find("answer_after_thinking", answer, scanned=-1) is None  # one search costs less than a scan


def stem(word: str) -> str:
    """Enough to take "invoices" for "invoice"."""
    return word.removesuffix("s").removesuffix("e")


@lru_cache(maxsize=1024)
def _action(name: str, arguments: Arguments | None, retrieves: bool) -> Action:
    kind, what = (arguments and arguments.delegated()) or ("", "")
    if not kind and arguments is not None and not _SHELLS.isdisjoint(name_parts(name)):
        kind, what = ("", "") if arguments.excerpt.startswith("{") else ("command", arguments.excerpt)
    name = what if kind == "tool" else name
    known = ANSWERS.words("tool_word")
    if kind == "command" and (commands := _commands_in(what)):
        program, operands = commands[-1]
        said = name_parts(" ".join((program, *sorted(operands))) if program == "python" else program)
        deed = next((known[word].means for word in said if word in known and known[word].means != "filler"), "")
        return Action(name, commands, deed if program != "python" or deed == "test" else "", frozenset(), False, False)
    parts = name_parts(name)
    is_look_up = retrieves or reads_as_look_up(name)
    deeds = (known[word].means for word in parts if word in known and known[word].means != "filler")
    subject = frozenset(stem(word) for word in parts if word not in known and len(word) > 2)
    is_search = retrieves or not {"search", "find", "list", "grep", "query"}.isdisjoint(parts)
    return Action(name, (), "" if is_look_up else next(deeds, ""), subject, is_look_up, is_look_up and is_search)


clear_on_change(_action.cache_clear)


def _commands_in(line: str) -> tuple[Command, ...]:
    """Of a pipeline only the first command counts: the others shape its output."""
    groups: list[list[str]] = [[]]
    is_piped = False
    for token in _TOKEN.findall(_without_here_documents(line)):
        if token in ("&&", "||", ";", "\n"):
            groups.append([])
            is_piped = False
        elif token == "|":
            is_piped = groups[-1][:1] != ["echo"]
            groups += [] if is_piped else [[]]
        elif not is_piped:
            groups[-1].append(token)
    commands = [command for group in groups if (command := _command(group)) is not None]
    return tuple([command for command in commands if command.program not in _SETS_UP] or commands)


def _without_here_documents(line: str) -> str:
    kept, end = [], ""
    for row in line.split("\n"):
        if end:
            end = "" if row.strip() == end else end
        elif not row.lstrip().startswith("#"):
            kept.append(row)
            end = opening[1] if "<<" in row and (opening := _HERE_DOCUMENT.search(row)) else ""
    return "\n".join(kept)


def _command(tokens: list[str]) -> Command | None:
    said = [token.strip("\"'") for token in tokens if token[0] not in "-<>" and not token.startswith("2>")]
    while said and (said[0] in _LAUNCHERS or said[0].isdigit() or said[0].partition("=")[0].isupper()):
        del said[0]
    if not said:
        return None
    if " " in said[0]:  # as after `bash -c`. With no quote left, this cannot recur
        return next(reversed(_commands_in(said[0].replace('"', "").replace("'", ""))), None)
    program, *operands = (token.partition("::")[0].rstrip("/").rpartition("/")[2] for token in said)
    if python := _PYTHON.fullmatch(program):
        program = python[1]
        if "-m" in tokens and operands:
            program = operands.pop(0)
        elif "-c" in tokens:
            return Command("python -c", frozenset())
    elif program.endswith(".py"):
        program, operands = "python", [program, *operands]
    if program in _HAS_SUBCOMMANDS and operands:
        operands = operands[1:] if operands[0] == "run" and len(operands) > 1 else operands
        program += " " + operands.pop(0)
    return Command(program, frozenset(operands))
