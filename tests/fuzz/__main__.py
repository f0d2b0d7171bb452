"""Runs targets under atheris: `python -m tests.fuzz [TARGET ...] [--seconds N]`, or `TARGET --replay FILE`."""

import argparse
import logging
import random
import subprocess
import sys
from pathlib import Path

_OUTPUT = Path("build/fuzz")
_PACKAGES = ["loopwatch_core", "loopwatch_processor"]
_LIMITS = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=4096"]  # a hang or a swelling is a fault too


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="all of them, if none is named")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved input; this needs no atheris")
    options = parser.parse_args()
    if len(options.targets) == 1 and not options.replay:
        import atheris

        with atheris.instrument_imports(include=_PACKAGES):
            import tests.fuzz.targets  # noqa: F401
    from tests.fuzz.targets import TARGETS

    if set(options.targets) - set(TARGETS) or (options.replay and len(options.targets) != 1):
        parser.error(f"name a target: {', '.join(TARGETS)}")
    if options.replay:
        TARGETS[options.targets[0]].check(options.replay.read_bytes())
    elif len(options.targets) == 1:
        _fuzz(options.targets[0], TARGETS[options.targets[0]], options.seconds)
    else:
        # libFuzzer ends its process, so each target gets its own.
        command = [sys.executable, "-m", "tests.fuzz", f"--seconds={options.seconds}"]
        if failed := [name for name in options.targets or TARGETS if subprocess.call([*command, name])]:
            sys.exit(f"Faults in {', '.join(failed)}. The inputs are under {_OUTPUT}/.")


def _fuzz(name, target, seconds):
    import atheris

    corpus, dictionary = _OUTPUT / name / "corpus", _OUTPUT / name / "dictionary"
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = target.seeds() if target.seeds else [random.Random(number).randbytes(200) for number in range(200)]
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()[:60]) for word in (*target.words(), "0"))
    dictionary.write_text("".join(f'"{word}"\n' for word in escaped))
    logging.disable(logging.ERROR)  # damage is meant to be logged; a replay shows it
    flags = f"-dict={dictionary}", f"-artifact_prefix={corpus.parent}/", f"-max_total_time={seconds}"
    atheris.Setup([name, str(corpus), *flags, *_LIMITS, "-print_final_stats=1"], target.check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
