"""Lessons and askers from a few names, so that they often meet, and who is entitled to what."""

from hypothesis import strategies as st

from loopwatch_core.shared.lessons import Asker, Lesson

_names = st.sampled_from(["a", "b"])
_optional = st.sampled_from(["", "a", "b"])
askers = st.builds(Asker, _names, _names, _names, _optional, _optional)


def _lessons(scope, **fields):
    fixed = {"text": "Be brief.", "scope": scope, "kind": "fact", "source": "me", "at": 0}
    return st.builds(Lesson, id=st.uuids().map(str), **{name: st.just(v) for name, v in fixed.items()}, **fields)


some_lessons = st.lists(
    st.one_of(
        _lessons("global", approved=st.booleans()),
        *(
            _lessons(scope, environment=_optional, agent=_optional, **{owner: _names}, **more)
            for owner in ("project", "service")
            for scope, more in (("project", {}), ("task", {"conversation": _names}))
        ),
    ),
    max_size=12,
)


def is_entitled(asker, lesson):
    if lesson.scope == "global":
        return lesson.approved
    bounds = ["project", "service", "environment", "conversation", *(["agent"] if asker.agent else [])]
    return all(getattr(lesson, name) == getattr(asker, name) for name in bounds if getattr(lesson, name))
