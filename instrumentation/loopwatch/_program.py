"""Tells the user's program from the helpers that it starts. Only the program says, at its exit, that it saw no step."""

import atexit
import os

PROGRAM_VARIABLE = "_LOOPWATCH_PROGRAM"  # the id of the first process that started loopwatch; its children inherit it

_has_forked = False


def is_the_program() -> bool:
    return os.environ.get(PROGRAM_VARIABLE) in (None, str(os.getpid()))


def expect_steps() -> None:
    os.environ.setdefault(PROGRAM_VARIABLE, str(os.getpid()))
    if is_the_program():
        atexit.register(_at_exit)


def expect_no_steps() -> None:
    atexit.unregister(_at_exit)
    if is_the_program():
        os.environ.pop(PROGRAM_VARIABLE, None)


def _at_exit() -> None:
    if is_the_program():  # else it is a fork
        from loopwatch import _silence

        _silence.explain(_has_forked)


def _note_fork() -> None:
    global _has_forked
    _has_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_note_fork)
