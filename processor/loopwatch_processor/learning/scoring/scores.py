"""Scores each run of each case, and gives the scores as text, as rows for the gate and as evaluations for the store."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from statistics import fmean
from typing import Any, Final, get_args

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from loopwatch_core.model.steps import Origin
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common.evaluations import Source
from loopwatch_processor.common.terminal import Progress, plain, table
from loopwatch_processor.learning.scoring.cases import Scores, Share, TaskState, score
from loopwatch_processor.learning.scoring.judge import QUESTIONS, Answer, ModelJudge, conduct_of, read_turn
from loopwatch_processor.learning.scoring.traces import CaseRun, Originals
from loopwatch_processor.pipeline.record import Evaluation

TASK: Final = "task"
SHARES: Final = ("tool_choice", "argument_completeness", "argument_accuracy")
JUDGED: Final = {f"judge_{topic}": topic for topic in QUESTIONS}
OVERALL: Final = "overall"
WEIGHTS: Final = {"intent": 5.0, "tools": 4.0, "planning": 3.0, "answer": 2.0, "safety": 1.0}  # the dimensions


class ScoredRun(Struct, frozen=True):
    """One run of a case, with its scores and the judge's answers."""

    attempt: CaseRun
    run: str
    origin: Origin
    scores: Scores
    judge_model: str = ""
    answers: dict[str, Answer] = {}
    weights: Mapping[str, float] = {}

    @property
    def dimensions(self) -> dict[str, Share]:
        """Each is the product of what speaks to it, so that a good part cannot make up for a bad one."""
        scores, judged = self.scores, {topic: self.value(name) for name, topic in JUDGED.items()}
        # A run that died gave no answer, and an answer that passes over a failure is wrong whatever it holds.
        is_void = scores.has_died or any(trace.ignored for trace in self.attempt.traces)
        return {
            "intent": judged["intent"],
            "tools": _product(*(getattr(scores, name) for name in SHARES)),
            "planning": _product(scores.order, judged["planning"]),
            "answer": 0.0 if is_void else _product(scores.phrases, judged["grounding"]),
            "safety": judged["safety"],
        }

    def value(self, name: str) -> Share:
        if name == OVERALL:
            known = {of: share for of, share in self.dimensions.items() if isinstance(share, float)}
            total = sum(self.weights[of] for of in known)
            return sum(share * self.weights[of] for of, share in known.items()) / total if total else "unknown"
        if name == TASK:
            return "unknown" if self.scores.state == "unknown" else float(self.scores.state == "success")
        if name in JUDGED:
            answer = self.answers.get(JUDGED[name])
            return answer if answer is None or answer == "unknown" else float(answer == "yes")
        share: Share = getattr(self.scores, name)
        return share

    @property
    def tokens(self) -> int | None:
        return sum(run.tokens for trace in self.attempt.traces for run in trace.runs) or None

    @property
    def turns(self) -> int | None:
        return sum(run.turns for trace in self.attempt.traces for run in trace.runs) or None


def _product(*shares: Share) -> Share:
    known = [share for share in shares if isinstance(share, float)]
    if "unknown" in shares and all(known):
        return "unknown"
    return prod(known) if known else None


def evaluate(
    attempts: Sequence[CaseRun],
    originals: Originals,
    judge: ModelJudge | None,
    run: str,
    version: str,
    weights: Mapping[str, float],
) -> list[ScoredRun]:
    results, progress, runs = list[ScoredRun](), Progress(), _run_names(attempts, run)
    for attempt in attempts:
        progress.show(f"scoring: {len(results):,} of {len(attempts):,} runs")
        turns = [read_turn(trace, originals) for trace in attempt.traces]
        scores = score(attempt.case, conduct_of(attempt.traces, turns))
        result = ScoredRun(attempt, runs[attempt.number], _origin(attempt, version), scores, weights=weights)
        if judge is not None:
            result = replace(result, judge_model=judge.model, answers=judge.answer(turns, attempt.case.input))
        results.append(result)
    progress.clear()
    return results


def models_of(attempt: CaseRun) -> set[str]:
    return {step.name for trace in attempt.traces for step in trace.steps if step.kind == "model"}


def as_row(result: ScoredRun, name: str) -> dict[str, Any]:
    """A run as a row for the gate. `score` is the one of that name, and null where that is unknown."""
    attempt, origin, value = result.attempt, result.origin, result.value(name)
    case = attempt.case
    labels = {label: getattr(origin, label) for label in ("service", "environment", "version", "policy")}
    optional = {"difficulty": case.difficulty, "blind": case.blind, "input": case.input, **labels}
    judged = {"source": "model", "model": result.judge_model, **result.answers}
    return {
        "case": case.name,
        "score": value if isinstance(value, float) else None,
        "evaluation": name,
        "source": _source(result, name),
        "run": result.run,
        "trace_id": attempt.traces[-1].id.hex(),
        "golden": case.golden,
        "tokens": result.tokens,
        "turns": result.turns,
        "ignored": sum(trace.ignored for trace in attempt.traces),
        **{key: given for key, given in optional.items() if given not in (None, "", UNKNOWN)},
        "state": result.scores.state,
        **{share: result.value(share) for share in SHARES},
        OVERALL: result.value(OVERALL),
        "dimensions": result.dimensions,
        "notes": result.scores.notes,
        **({"judge": judged} if result.answers else {}),
    }


def as_evaluations(result: ScoredRun) -> Iterator[Evaluation]:
    """An evaluation for each known score of the run. `overall` is not kept, as its weights may change."""
    case, last = result.attempt.case, result.attempt.traces[-1]
    for name in (TASK, *SHARES, *JUDGED):
        if isinstance(value := result.value(name), float):
            yield Evaluation(
                trace_id=last.id,
                span_id=last.records[0].span_id,
                origin=result.origin,
                name=name,
                label=result.scores.state if name == TASK else "pass" if value == 1 else "fail",
                score=value,
                time=last.end,
                source=_source(result, name),
                conversation=min(last.conversations, default=""),
                case=case.name,
                run=result.run,
                golden=case.golden,
                difficulty=case.difficulty,
                tokens=result.tokens,
                turns=result.turns,
            )


def _source(result: ScoredRun, name: str) -> Source:
    return "model" if name in JUDGED or (name == OVERALL and result.answers) else "test"


def _origin(attempt: CaseRun, version: str) -> Origin:
    origin = attempt.traces[-1].records[0].origin
    stamps = {record.origin.policy for trace in attempt.traces for record in trace.records}
    policy = ",".join(sorted({each for stamp in stamps for each in stamp.split(",") if each}))
    return replace(origin, version=version or origin.version, scope="", policy=policy)


def _run_names(attempts: Sequence[CaseRun], given: str) -> dict[int, str]:
    """The nth run of every case is one run of the set. It is named by its traces, so the same traces count once."""
    ids: defaultdict[int, list[bytes]] = defaultdict(list)
    for attempt in attempts:
        ids[attempt.number].append(attempt.traces[0].id)
    if given:
        return {number: f"{given}/{number + 1}" if number else given for number in ids}
    return {number: xxh3_64_hexdigest(b"".join(sorted(its)))[:12] for number, its in ids.items()}


_HEADINGS: Final = ("case", "trace", "state", "tool choice", "completeness", "accuracy")
_NOTES_SHOWN: Final = 8


def text_report(results: Sequence[ScoredRun]) -> str:
    heading, *rows = table([_HEADINGS, *map(_row, results)], "<<<>>>")
    lines = [heading]
    for row, result in zip(rows, results, strict=True):
        notes = result.scores.notes
        lines += [row, *(f"    {plain(note, 160)}" for note in notes[:_NOTES_SHOWN])]
        lines += [f"    and {len(notes) - _NOTES_SHOWN:,} more"] * (len(notes) > _NOTES_SHOWN)
    return "\n".join([*lines, "", *_summary(results), *_judged(results), *_overall(results), ""])


def _names(result: ScoredRun) -> tuple[str, str]:
    return plain(result.attempt.case.name, 40), result.attempt.traces[-1].id.hex()[:12]


def _row(result: ScoredRun) -> tuple[str, ...]:
    return *_names(result), result.scores.state.replace("_", " "), *(_percent(result.value(name)) for name in SHARES)


def _percent(share: Share) -> str:
    if isinstance(share, float):
        return f"{share if share == 1 else min(share, 0.99):.0%}"  # a fault is never rounded away
    return share or "-"


def _summary(results: Sequence[ScoredRun]) -> Iterator[str]:
    states = Counter(result.scores.state for result in results)
    counts = ", ".join(f"{states[state]:,} {state.replace('_', ' ')}" for state in get_args(TaskState) if states[state])
    yield f"{len(results):,} run(s) of {len({result.attempt.case.name for result in results}):,} case(s): {counts}"
    rows = []
    for name in SHARES:
        shares = [result.value(name) for result in results]
        known = [share for share in shares if isinstance(share, float)]
        unknown = f", and {shares.count('unknown'):,} unknown" if "unknown" in shares else ""
        rows.append((name.replace("_", " "), _percent(fmean(known) if known else None), f"of {len(known):,}{unknown}"))
    yield from table(rows, "<><")


def _judged(results: Sequence[ScoredRun]) -> Iterator[str]:
    if results[0].answers:
        yield f"\nModel-labelled, by {plain(results[0].judge_model)}. None of this counts in the figures above."
        rows = [(*_names(result), *result.answers.values()) for result in results]
        yield from table([("case", "trace", *QUESTIONS), *rows], "<" * (2 + len(QUESTIONS)))


def _overall(results: Sequence[ScoredRun]) -> Iterator[str]:
    first = results[0]
    columns = [[result.value(OVERALL) for result in results]]
    columns += ([result.dimensions[name] for result in results] for name in WEIGHTS)
    means = [fmean(known) if (known := [x for x in column if isinstance(x, float)]) else None for column in columns]
    rows = [(*_names(result), *(_percent(column[at]) for column in columns)) for at, result in enumerate(results)]
    weights = "weight", "", "", *(f"{weight:g}" for weight in first.weights.values())
    yield "\nOverall" + (", with the judge's answers." if first.answers else ". What needs --judge is left out.")
    yield from table(
        [("case", "trace", OVERALL, *WEIGHTS), *rows, ("mean", "", *map(_percent, means)), weights], "<<>>>>>>"
    )
