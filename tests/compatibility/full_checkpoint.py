"""Writes a checkpoint in which no field of any struct has its default, which no real traffic would give.

Run it with a release's source on PYTHONPATH: `python tests/compatibility/full_checkpoint.py checkpoints/RELEASE`.
"""

import sys
from itertools import count
from pathlib import Path

from msgspec import inspect
from msgspec.structs import replace

from loopwatch_processor.serve import checkpoint

_numbers = count(100)
_SCALARS = {
    inspect.IntType: int,
    inspect.FloatType: float,
    inspect.StrType: str,
    inspect.NoneType: lambda _: None,
    inspect.BytesType: lambda number: b"%d" % number,
}


def filled(kind, default=None):
    match kind:
        case inspect.StructType():
            return kind.cls(**{field.name: filled(field.type, field.default) for field in kind.fields})
        case inspect.UnionType():
            return filled(next(each for each in kind.types if not isinstance(each, inspect.NoneType)), default)
        case inspect.LiteralType():
            return next(value for value in kind.values if value != default)
        case inspect.BoolType():
            return default is not True
        case inspect.DictType():
            return {filled(kind.key_type): filled(kind.value_type)}
        case inspect.TupleType():
            return tuple(map(filled, kind.item_types))
        case inspect.CollectionType():
            return [filled(kind.item_type)]
    return _SCALARS[type(kind)](next(_numbers))


if __name__ == "__main__":
    full = filled(inspect.type_info(checkpoint.Checkpoint))
    replace(full, format=checkpoint.FORMAT, chain_count=1).save(path := Path(sys.argv[1]))
    checkpoint.spare_of(path).unlink()
