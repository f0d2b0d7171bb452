"""Whether a pattern can take more than linear time, decided from its automaton and with no timing.

A backtracking matcher is slow only where it comes to one state at one place in the text again and again, and fails
each time. That takes one of two shapes (Weber and Seidl's criteria for the ambiguity of an automaton):

- exponential: a state has two different loops that read the same text;
- polynomial: one text leads from p to p, from p to q, and from q to q. The loop of `search` itself may be p.

The analysis errs toward refusing. It does not see a caller's own loop around `match`.
"""

from collections import deque
from itertools import combinations, product
from typing import NamedTuple

from tests.regexes.automaton import Automaton

_FEW_ROUNDS = 8  # a group that repeats more often than this is as bad as an endless one, if its cost multiplies


class Slow(NamedTuple):
    growth: str
    prefix: str | bytes
    pump: str | bytes

    def __str__(self):
        return f"{self.growth} on {self.prefix!r} + {self.pump!r} * n"


def slow_input(pattern, use):
    """`use` is `match`, `fullmatch`, or `search`, which stands for sub, split, findall and finditer too."""
    return _exponential(Automaton(pattern, use, _FEW_ROUNDS)) or _polynomial(Automaton(pattern, use))


def _exponential(automaton):
    loops = _loops(_edges_that_can_fail(automaton))
    for state, edges in loops.items():
        for one, other in combinations(edges, 2):
            if both := one.on & other.on:
                rest = _common_text(automaton, (loops, loops), [(one.to, other.to)], (state, state))
                if rest is not None:
                    return _slow("exponential", automaton, state, automaton.sample(both) + rest)
    return None


def _polynomial(automaton):
    loops, failing_loops = _loops(automaton.edges), _loops(_edges_that_can_fail(automaton))
    for q in failing_loops:
        toward_q = _edges_toward(automaton.edges, q)
        for p in loops:
            if p != q and p in toward_q:
                pump = _common_text(automaton, (loops, toward_q, failing_loops), [(p, p, q)], (p, q, q))
                if pump is not None:
                    return _slow("polynomial", automaton, p, pump)
    return None


def _slow(growth, automaton, state, pump):
    return Slow(growth, _common_text(automaton, [automaton.edges], zip(automaton.starts), (state,)), pump)


def _edges_that_can_fail(automaton):
    """Without those after which a match is sure, as in `\\w+`: what a match has covered is never read again."""
    sure, everything = set(automaton.edges), automaton.any | automaton.end

    def safe_characters(state):
        safe = automaton.accepts_before[state]
        for edge in automaton.edges[state]:
            safe |= edge.on if edge.certain and edge.to in sure else 0
        return safe

    while unsure := {state for state in sure if safe_characters(state) != everything}:
        sure -= unsure
    safe = {state: safe_characters(state) for state in automaton.edges}
    return {
        state: [edge._replace(on=edge.on & ~safe[state]) for edge in edges if edge.on & ~safe[state]]
        for state, edges in automaton.edges.items()
    }


def _loops(graph):
    """Only the edges that lie on a cycle."""
    sources = _sources(graph)
    loops, seen = {}, set()
    for state in graph:
        if state not in seen:
            component = _closure(state, lambda each: (edge.to for edge in graph[each]))
            component = _closure(state, lambda each, onward=component: sources[each] & onward)
            seen |= component
            loops |= {each: [edge for edge in graph[each] if edge.to in component] for each in component}
    return {state: loops[state] for state in graph if loops[state]}


def _edges_toward(graph, goal):
    useful = _closure(goal, _sources(graph).get)
    return {state: [edge for edge in graph[state] if edge.to in useful] for state in useful}


def _sources(graph):
    sources = {state: set() for state in graph}
    for state, edges in graph.items():
        for edge in edges:
            sources[edge.to].add(state)
    return sources


def _closure(first, neighbours):
    found, waiting = {first}, [first]
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def _common_text(automaton, graphs, starts, goal):
    """The shortest text that leads through all the graphs at once, or None."""
    texts = dict.fromkeys(starts, automaton.alphabet[:0])
    waiting = deque(texts)
    while waiting and goal not in texts:
        states = waiting.popleft()
        for edges in product(*(graph[state] for graph, state in zip(graphs, states, strict=True))):
            common = automaton.any
            for edge in edges:
                common &= edge.on
            if common and (reached := tuple(edge.to for edge in edges)) not in texts:
                texts[reached] = texts[states] + automaton.sample(common)
                waiting.append(reached)
    return texts.get(goal)
