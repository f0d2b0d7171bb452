from loopwatch_processor.otlp.batch import Batch, BatchKind


def numbered(number, size=100, kind=BatchKind.TRACES):
    return Batch(kind, str(number).encode().ljust(size))


def fill(journal, numbers, size=100):
    for number in numbers:
        journal.append(numbered(number, size))


def entries(journal, position=0):
    reader = journal.reader(position)
    return list(iter(lambda: reader.next(0), None))


def numbers(journal, position=0):
    return [int(entry.batch.payload) for entry in entries(journal, position)]


def segment_files(directory):
    return sorted(directory.glob("*.segment"))


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0xFF
    path.write_bytes(content)
