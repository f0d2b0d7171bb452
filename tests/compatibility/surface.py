"""What users may rely on, a fact to a line, and the command that records it in surface.txt.

python -m tests.compatibility.surface
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.compatibility import declared, replies

RECORD = Path(__file__).with_name("surface.txt")
COMMAND = "python -m tests.compatibility.surface"
_HEAD = f"# The public surface of loopwatch: see docs/compatibility.md. Written by `{COMMAND}`.\n"


def recorded():
    sections = {}
    for block in RECORD.read_text(encoding="utf-8").split("\n\n")[1:] if RECORD.exists() else ():
        heading, *lines = block.splitlines()
        sections[heading.strip("[]")] = set(lines)
    return sections


def lacking(wanted, given):
    """The lines of `wanted` that `given` does not have."""
    return [f"[{name}] {line}" for name, lines in wanted.items() for line in sorted(lines - given.get(name, set()))]


def record(sections, may_break_users=False):
    """Returns the exit status."""
    gone, new = lacking(recorded(), sections), lacking(sections, recorded())
    if gone and not may_break_users:
        print("Nothing was written. Without these, users' code breaks:", *gone, sep="\n  ", file=sys.stderr)
        print("Put them back. If they were never released, add --break-users.", file=sys.stderr)
        return 1
    blocks = ("\n".join([f"[{name}]", *sorted(lines)]) + "\n" for name, lines in sections.items())
    RECORD.write_text("\n".join([_HEAD, *blocks]), encoding="utf-8")
    print(f"{RECORD.name}: {len(new)} line(s) added, {len(gone)} dropped.")
    return 0


def main():
    parser = argparse.ArgumentParser(prog=COMMAND, description="Record the public surface.")
    parser.add_argument("--break-users", action="store_true", help="also drop the lines that no longer hold")
    may_break_users = parser.parse_args().break_users
    with tempfile.TemporaryDirectory() as folder:
        return record(declared.sections() | replies.sections(Path(folder)), may_break_users)


if __name__ == "__main__":
    sys.exit(main())
