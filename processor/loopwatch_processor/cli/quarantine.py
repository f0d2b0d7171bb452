"""`loopwatch quarantine`."""

import argparse
import sys
import time

from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import (
    add_actions,
    add_filters,
    add_paging_flags,
    add_signature_flags,
    add_store_action,
    add_store_flags,
    open_store,
    print_json,
    signer,
    tell_of_more,
)
from loopwatch_processor.report.stored_text import decision_line, review_details, reviews_table, rules_table
from loopwatch_processor.store import as_json
from loopwatch_processor.store.rows import Decision, Review
from loopwatch_processor.store.store import Store

_DECISIONS: dict[str, Decision] = {"release": "released", "confirm": "confirmed"}
_STATES = ("pending", "released", "confirmed", "expected")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_flags(parser)
    _add_list_flags(parser)
    parser.set_defaults(handler=_list)
    actions = add_actions(parser, required=False)

    add_store_action(actions, "list", "list the backlog, oldest first (the default)", _list, _add_list_flags)
    add_store_action(actions, "rules", "show each rule's backlog and share of false blocks", _rules)
    add_store_action(actions, "show", "show items, with the blocked content", _show, _add_ids)
    for name, about in (
        ("release", "the block was false: make it feedback again"),
        ("confirm", "the block was right, or the surprise is real"),
    ):
        add_signature_flags(add_store_action(actions, name, about, _decide, _add_ids))


def _add_ids(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="an item's id, or its first 4 or more digits")


def _add_list_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", choices=_STATES, default="pending", help="only items in this state (default: pending)")
    add("--kind", choices=("blocked", "surprise"), help="only this kind")
    add("--rule", metavar="NAME", help="only this guardrail's rule, or this finding's code")
    add_filters(parser, "service", "conversation")
    add_paging_flags(parser)


def _list(args: argparse.Namespace) -> int:
    wanted = {"kind": args.kind, "rule": args.rule}
    wanted |= {"service": args.only_service, "conversation": args.only_conversation}
    with open_store(args) as store:
        page = store.reviews.page(args.state, limit=args.limit, after=args.after, **wanted)
        if args.format == "json":
            print_json([as_json.review(item) for item in page.items])
        else:
            nothing = f"No {args.state} items" + (" match.\n" if any(wanted.values()) or args.after else ".\n")
            sys.stdout.write(reviews_table(page.items) if page.items else nothing)
            if records := store.reviews.rules():
                sys.stdout.write("\n" + rules_table(records, time.time_ns()))
    tell_of_more(page.next)
    return 0


def _rules(args: argparse.Namespace) -> int:
    with open_store(args) as store:
        records = store.reviews.rules()
    if args.format == "json":
        print_json([as_json.rule(record) for record in records])
    else:
        sys.stdout.write(rules_table(records, time.time_ns()) if records else "No rule has blocked anything.\n")
    return 0


def _show(args: argparse.Namespace) -> int:
    with open_store(args) as store:
        items = _items(store, args.ids)
    if args.format == "json":
        print_json([as_json.review(item) for item in items])
    else:
        sys.stdout.write("\n".join(map(review_details, items)))
    return 0


def _decide(args: argparse.Namespace) -> int:
    by, decision = signer(args.by), _DECISIONS[args.action]
    with open_store(args) as store:
        # All are checked first, so that a mistyped id leaves nothing half done.
        items = _items(store, args.ids)
        for item in items:
            if item.state in _DECISIONS.values() and item.state != decision:
                raise UsageError(f"Item {item.id} was already {item.state} by {item.decided_by}. Nothing was changed.")
        decided = [store.reviews.decide(item.id, decision, by, args.reason) or item for item in items]
    if args.format == "json":
        print_json([as_json.review(item) for item in decided])
    else:
        print(*map(decision_line, items, decided), sep="\n")
    return 0


def _items(store: Store, ids: list[str]) -> list[Review]:
    items = {}
    for given in (word for text in ids for word in text.replace(",", " ").split() or [text]):
        if (item := store.reviews.get(given)) is None:
            raise UsageError(f"There is no item {given}. `loopwatch quarantine list` shows the ids.")
        items[item.id] = item
    return list(items.values())
