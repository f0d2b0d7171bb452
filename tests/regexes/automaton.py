"""A pattern as the graph that a backtracking matcher walks: a state for each place where it has just read a character.

Sets of characters are bit masks over an alphabet that has a sample of each kind that the pattern tells apart. An
assertion about one character is evaluated. One about more may go either way.
"""

import re
import sys
from typing import NamedTuple

if sys.version_info >= (3, 11):
    from re import _compiler as sre_compile
    from re import _parser as sre_parse
else:
    import sre_compile
    import sre_parse

LONGEST_BOUND = 1024  # a repeat that may go further counts as unbounded
_COPIES = 3  # of a bounded repeat's optional part; more would add length, and no new way to go
_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_BEYOND_LATIN = "ж字٣\u2003→ſİ"  # letters, a digit, a space, a sign, and two that fold to ASCII
_START = 0  # in place of the character before the text


class Edge(NamedTuple):
    on: int  # the characters that it reads
    to: tuple
    certain: bool  # no assertion that could not be evaluated stands before it


class Node:
    """A `read`, a `test` of the characters on both sides, a `fork`, or the `accept`."""

    def __init__(self, kind, detail=None, *following):
        self.kind, self.detail, self.following = kind, detail, list(following)


class Automaton:
    def __init__(self, pattern, use, longest_group_bound=LONGEST_BOUND):
        tree = sre_parse.parse(pattern.pattern, pattern.flags)
        self._state, self._longest_group_bound = tree.state, longest_group_bound
        self.alphabet = _alphabet(pattern, tree)
        self.any = (1 << len(self.alphabet)) - 1
        self.end = self.any + 1  # in place of the character after the text
        self._masks, self._groups, self._looked_back_at = {}, {}, set()

        accept = Node("accept")
        last = Node("test", lambda before: (self.end, self.end), accept) if use == "fullmatch" else accept
        first = self._sequence(tree, pattern.flags, last)
        entry = Node("read", self.any, first)
        if use == "search":
            entry.following = [Node("fork", None, first, Node("test", self._either_way, entry))]
        self._contexts = self._kinds_of_character()
        # Matching may start anywhere in a text, so after any character.
        self.starts = [(entry, before) for before in (_START, *self._contexts)]
        self.edges, self.accepts_before = {}, {}
        self._explore()

    def sample(self, mask):
        return self.alphabet[(at := (mask & -mask).bit_length() - 1) : at + 1]

    def _explore(self):
        waiting = list(self.starts)
        while waiting:
            state = waiting.pop()
            if state not in self.edges:
                self.edges[state], self.accepts_before[state] = [], 0
                everything = self.any | self.end
                self._walk(state, state[0].following[0], everything, everything, ())
                waiting += (edge.to for edge in self.edges[state])

    def _walk(self, state, node, possible, certain, path):
        """Each way to the next character is an edge of its own, since the matcher tries each."""
        if not possible or path.count(node) > 1:  # twice is an inner loop that starts afresh
            return
        if node.kind == "accept":
            self.accepts_before[state] |= certain
        elif node.kind == "read":
            for context in self._contexts:
                for mask, is_certain in ((certain, True), (possible & ~certain, False)):
                    if on := mask & node.detail & context:
                        self.edges[state].append(Edge(on, (node, context), is_certain))
        else:
            may_pass, passes = node.detail(state[1]) if node.kind == "test" else (possible, certain)
            for following in node.following:
                self._walk(state, following, possible & may_pass, certain & passes, (*path, node))

    def _kinds_of_character(self):
        kinds = [self.any]
        for mask in self._looked_back_at:
            kinds = [part for kind in kinds for part in (kind & mask, kind & ~mask) if part]
        return kinds

    def _sequence(self, items, flags, after):
        for operation, argument in items:
            if operation.name == "SUBPATTERN":
                self._groups[argument[0]] = argument[3]
        for item in reversed(list(items)):
            after = self._item(item, flags, after)
        return after

    def _item(self, item, flags, after):
        name, argument = item[0].name, item[1]
        if name in _ONE_CHARACTER:
            return Node("read", self._mask(item, flags), after)
        if name == "SUBPATTERN":
            return self._sequence(argument[3], (flags | argument[1]) & ~argument[2], after)
        if name == "BRANCH":
            return Node("fork", None, *(self._sequence(branch, flags, after) for branch in argument[1]))
        if name in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(*argument, flags, after)
        if name == "AT":
            return Node("test", self._anchor(argument.name, flags), after)
        if name in ("ASSERT", "ASSERT_NOT"):
            return self._lookaround(name == "ASSERT", *argument, flags, after)
        if name == "GROUPREF":
            return self._sequence(self._groups[argument], flags, Node("test", self._either_way, after))
        raise NotImplementedError(f"{name} is not analysed, or is not in Python 3.10")

    def _repeat(self, least, most, body, flags, after):
        if most > (LONGEST_BOUND if _is_one_character(body) else self._longest_group_bound):
            rest = Node("fork")
            rest.following = [self._sequence(body, flags, rest), after]
        else:
            rest = after
            for _ in range(min(most - least, _COPIES)):
                rest = Node("fork", None, self._sequence(body, flags, rest), after)
        for _ in range(least):
            rest = self._sequence(body, flags, rest)
        return rest

    def _anchor(self, name, flags):
        everything = self.any | self.end
        newline, word = (self._mask(sre_parse.parse(source)[0], flags) for source in (r"\n", r"\w"))
        by_line = flags & re.MULTILINE and not name.endswith("STRING")
        if name.startswith("AT_BEGINNING"):
            self._looked_back_at.add(newline)
            return lambda before: (everything * bool(before == _START or (by_line and before & newline)),) * 2
        if name.startswith("AT_END"):
            return lambda before: (self.end | newline * (name == "AT_END"), self.end | newline * bool(by_line))
        self._looked_back_at.add(word)
        is_boundary = name == "AT_BOUNDARY"
        return lambda before: (everything & ~word if bool(before & word) == is_boundary else word,) * 2

    def _lookaround(self, is_positive, direction, body, flags, after):
        everything = self.any | self.end
        if not _is_one_character(body):
            onward = Node("test", self._either_way, after)
            # Looking ahead is work too, and all of it is thrown away. Looking behind has a fixed width.
            return Node("fork", None, self._sequence(body, flags, Node("fork")), onward) if direction > 0 else onward
        mask = self._mask(body[0], flags)
        if direction > 0:
            return Node("test", lambda before: (mask if is_positive else everything & ~mask,) * 2, after)
        self._looked_back_at.add(mask)
        return Node("test", lambda before: (everything * (bool(before & mask) == is_positive),) * 2, after)

    def _either_way(self, before):
        return self.any | self.end, 0

    def _mask(self, item, flags):
        key = repr(item), flags
        if key not in self._masks:
            self._state.flags = flags
            found = sre_compile.compile(sre_parse.SubPattern(self._state, [item]), flags).finditer(self.alphabet)
            self._masks[key] = sum(1 << each.start() for each in found)
        return self._masks[key]


def _is_one_character(body):
    return len(body) == 1 and body[0][0].name in _ONE_CHARACTER


def _alphabet(pattern, tree):
    """Letters come first, so that examples are readable."""
    codes = [*range(97, 127), *range(32, 97), *range(32), *range(127, 256)]
    if isinstance(pattern.pattern, bytes):
        return bytes(codes)
    named = {code + step for code in _numbers_in(tree) if 255 < code < sys.maxunicode for step in (-1, 0, 1)}
    return "".join(map(chr, [*codes, *sorted(named.union(map(ord, _BEYOND_LATIN)))]))


def _numbers_in(tree):
    for part in tree:
        if isinstance(part, int):
            yield part
        elif part is not None:
            yield from _numbers_in(part)
