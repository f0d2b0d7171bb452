"""`loopwatch lessons`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from loopwatch_core.errors import UsageError
from loopwatch_core.shared.lessons import Scope
from loopwatch_processor.cli.options import (
    add_actions,
    add_signature_flags,
    add_store_action,
    add_store_flags,
    load_settings,
    open_store,
    print_json,
    signer,
)
from loopwatch_processor.learning.lessons import render
from loopwatch_processor.learning.lessons.repository import LessonRepository, StoredLesson
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.store.store import Store

_SCOPES = ("task", "project", "global")
_CHANGES = {
    "confirm": "a lesson holds: it keeps its weight from now on",
    "overturn": "a lesson is wrong: no agent gets it any more",
    "approve": "make a lesson global: every agent of every project gets it",
}
_NOT_WITH_A_PROPOSAL = ("scope", "for_project", "environment", "conversation", "agent", "kind", "source")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_flags(parser)
    _add_list_flags(parser)
    parser.set_defaults(handler=_list)
    actions = add_actions(parser, required=False)

    add_store_action(actions, "list", "list lessons, newest first (the default)", _list, _add_list_flags)
    _add_lesson_flags(add_store_action(actions, "add", "add a lesson, or accept a proposal as one", _add))
    for name, about in _CHANGES.items():
        change = add_store_action(actions, name, about, _change)
        change.add_argument("id", metavar="ID", help="the lesson's id, or its first 4 or more digits")
        add_signature_flags(change)


def _add_list_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="also those that faded, expired or were overturned")
    parser.add_argument("--scope", choices=_SCOPES, help="only this scope")
    parser.add_argument("--project", dest="for_project", metavar="NAME", help="only this project or service")


def _add_lesson_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", nargs="?", default="", metavar="TEXT", help="what the agent is told")
    add("--proposal", metavar="ID", help="from `loopwatch reflect`; TEXT replaces its wording")
    add("--scope", choices=_SCOPES, help="whom it reaches (default: project, or task with --conversation)")
    add("--project", dest="for_project", metavar="NAME", help="whose lesson it is (default: the setting `project`)")
    add("--environment", metavar="NAME", help="only for this environment (default: all of them)")
    add("--conversation", metavar="ID", help="only for this conversation")
    add("--agent", metavar="NAME", help="only for this agent (default: all of them)")
    add("--kind", choices=("fact", "inference"), help="how sure it is (default: inference)")
    add("--source", metavar="TEXT", help="where it comes from, such as a ticket (default: who adds it)")
    add("--failure", action="store_true", help="it is about something that went wrong, so it comes first")
    add_signature_flags(parser)


@contextmanager
def _opened(args: argparse.Namespace) -> Iterator[tuple[Store, LessonRepository]]:
    with open_store(args) as store:
        yield store, LessonRepository(store.database, load_settings(args))


def _list(args: argparse.Namespace) -> int:
    with _opened(args) as (_, repository):
        entries = [
            entry
            for entry in (repository.all() if args.all else repository.live())
            if args.scope in (None, entry.lesson.scope)
            and args.for_project in (None, entry.lesson.project, entry.lesson.service)
        ]
    if args.format == "json":
        print_json([render.as_json(entry, repository) for entry in entries])
    else:
        nothing = "No lessons match.\n" if args.scope or args.for_project else "No lessons are in force.\n"
        sys.stdout.write("\n".join(render.as_text(entry, repository) for entry in entries) or nothing)
    return 0


def _add(args: argparse.Namespace) -> int:
    with _opened(args) as (store, repository):
        return _show(
            args, _accepted(args, store, repository) if args.proposal else _written(args, repository), repository
        )


def _written(args: argparse.Namespace, repository: LessonRepository) -> StoredLesson:
    scope: Scope = args.scope or ("task" if args.conversation else "project")
    project = args.for_project or (load_settings(args).project if scope != "global" else None)
    if not project and scope != "global":
        raise UsageError("Say whose lesson it is, with --project NAME. An agent's project is its service's name.")
    return repository.add(
        args.text,
        signer(args.by),
        scope=scope,
        kind=args.kind or "inference",
        source=args.source or "",
        failure=args.failure,
        note=args.reason,
        project=project or "",
        **{name: getattr(args, name) or "" for name in ("environment", "conversation", "agent")},
    )


def _accepted(args: argparse.Namespace, store: Store, repository: LessonRepository) -> StoredLesson:
    if flag := next((name.removeprefix("for_") for name in _NOT_WITH_A_PROPOSAL if getattr(args, name)), None):
        raise UsageError(f"A proposal's lesson goes where its evidence came from, so --{flag} cannot go with it.")
    if (proposal := Proposals(store.database).get(args.proposal)) is None:
        raise UsageError(f"There is no proposal {args.proposal}. `loopwatch reflect` shows the ids.")
    return repository.accept(proposal, signer(args.by), args.text, args.reason)


def _change(args: argparse.Namespace) -> int:
    with _opened(args) as (_, repository):
        if (entry := repository.change(args.id, args.action, signer(args.by), args.reason)) is None:
            raise UsageError(f"There is no lesson {args.id}. `loopwatch lessons list --all` shows the ids.")
    return _show(args, entry, repository)


def _show(args: argparse.Namespace, entry: StoredLesson, repository: LessonRepository) -> int:
    if args.format == "json":
        print_json(render.as_json(entry, repository))
    else:
        sys.stdout.write(render.as_text(entry, repository))
    return 0
