"""Runs every fenced block of the manual, or knows why it cannot.

| language | is |
|---|---|
| sh | typed, line by line; reader.NOT_RUN lists the commands that cannot be |
| console | the same, and what is shown must be printed |
| python | run, with the names of files/given.py; `def test_…` goes to pytest |
| yaml | read by the program that it is for, and saved if its first line is `# NAME` |
| diff | applied to the file that its first line names, as `--- NAME` |
| promql | checked by promtool |
| json, or none | output: see scenes.py |

Any other block needs `<!-- not run: REASON -->` on the line above it.
"""

import json
import re

import pytest
import yaml

from loopwatch_core.config import Settings, refuse, resolve
from loopwatch_core.errors import UsageError
from loopwatch_processor.alerts import thresholds
from loopwatch_processor.learning.admission import golden
from loopwatch_processor.learning.scoring.case_file import read_cases
from tests.docs import scenes
from tests.docs.manual import PAGES, ROOT, Page
from tests.docs.reader import READS_THE_STORE, Reader
from tests.docs.world import World
from tests.support.programs import run_program

pytestmark = pytest.mark.slow

TESTED_ELSEWHERE = {"CONTRIBUTING.md": "tests/instrumentation/test_adding_an_adapter.py"}
# What differs from run to run.
_VOLATILE = {
    r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?": "TIME",
    r"(?<=from 127\.0\.0\.1:)\d+": "PORT",
    r"catching (?=HTTP )": "",  # from Python 3.12 on, the handler is seen too
    r"\b[0-9a-f]{12,32}\b|\b[0-9a-f]{6,}…": "ID",
    r"\[<?[\d.]+m?s\]": "[DURATION]",
}


@pytest.fixture(scope="module")
def world(tmp_path_factory, request):
    made = World(tmp_path_factory.mktemp("world"), lambda: request.getfixturevalue("postgres").new_database())
    yield made
    made.close()


def comparable(text, with_figures):
    for pattern, name in _VOLATILE.items():
        text = re.sub(pattern, name, text)
    if not with_figures:
        text = re.sub(r"[+-]?\d+(?:[.,]\d+)*", "N", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip() not in ("", "...")]


def assert_shown(block, shown, printed):
    """Each line that is shown was printed, in that order. Further lines may be left out."""
    assert printed is not None, "nothing was run that could print this"
    with_figures = not block.text.startswith(scenes.OTHER_FIGURES)
    rest = iter(comparable(printed, with_figures))
    for line in comparable(shown, with_figures):
        if not any(line in each for each in rest):
            raise AssertionError(f"`{line}` is not in the output:\n{printed}")


def type_commands(reader, block):
    printed = None
    for command, shown in block.commands():
        try:
            latest = reader.type(command)
        except AssertionError as error:
            raise AssertionError(f"{command}\n{error}") from error
        if shown.strip():
            assert_shown(block, shown, latest)
        printed = printed if latest is None else (printed or "") + latest
    return printed


def run_python(reader, block):
    code = block.text
    if "def test_" in code:
        (reader.folder / "test_snippet.py").write_text(f"from given_graph import *\n{code}")
        return reader.type("python -m pytest -q -p no:cacheprovider test_snippet.py")
    if code.startswith("graph("):
        pytest.importorskip("grafana_foundation_sdk", reason="the Grafana SDK needs Python 3.11")
        given = "from grafana.dashboards.health import *\nfrom loopwatch_processor.metrics.catalogue import *"
    elif "graph.invoke" in code:
        given = "from given_graph import *\nenforce_and_ask()"
    else:
        given = "from given import *"
    printed = reader.python(f"{given}\n{code}")
    assert not re.search(r"^loopwatch: (?!.*sending to|a breaker tripped)", printed, re.MULTILINE), printed
    return printed


def read_yaml(reader, block):
    named, content = re.match(r"# (\S+\.ya?ml)\b", block.text), yaml.safe_load(block.text)
    by_key = {"cases": "cases.yaml", "examples": "golden.yaml", "jsonData": "datasource.yaml"}
    name = named[1] if named else next((by_key[key] for key in by_key if key in content), "loopwatch.yaml")
    if name == "loopwatch.yaml":  # not saved: each example stands alone
        assert resolve({}, {}, (name, block.text.encode()), refuse) != Settings()
        return
    path = reader.folder / name
    path.write_text(block.text, encoding="utf-8")
    readers = {
        "cases.yaml": read_cases,
        "golden.yaml": golden.load_golden_set,
        "italian.yaml": lambda _: resolve({}, {"LOOPWATCH_LEXICONS": str(path)}, None, refuse),
        "mine.yaml": lambda _: thresholds.load(path),
    }
    if name == "prometheus.yml":
        promtool("check", "config", path)
    else:
        assert name in readers, f"no program is known that reads {name}"
        readers[name](str(path))


def apply_diff(reader, block):
    header, *lines = block.text.splitlines(keepends=True)
    path = reader.folder / header.removeprefix("--- ").strip()
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1, f"{path.name} does not have these lines once"
    path.write_text(text.replace(old, new), encoding="utf-8")


def promtool(*arguments):
    done = run_program("promtool", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr


def check_queries(folder, blocks):
    """All at once. A blank line separates two queries."""
    queries = [(block.line, query) for block in blocks for query in block.text.split("\n\n")]
    groups = [
        {"name": f"line {line}, query {number}", "rules": [{"record": "query", "expr": query}]}
        for number, (line, query) in enumerate(queries)
    ]
    (folder / "queries.yml").write_text(json.dumps({"groups": groups}))
    promtool("check", "rules", folder / "queries.yml")


def compare_output(reader, block, printed_before):
    scene = scenes.find(scenes.OUTPUTS, block)
    printed = scene(reader) if scene else printed_before
    if block.language == "json" and printed:
        assert json.loads(block.text) == json.loads(printed)
    else:
        assert_shown(block, block.text, printed)


RUNNERS = {"sh": type_commands, "console": type_commands, "python": run_python, "yaml": read_yaml, "diff": apply_diff}


def faults_of(page, folder, world):
    faults, printed = [], None
    with Reader(folder, world) as reader:
        for block in page.blocks:
            reader.block, printed_before, printed = block, printed, None
            if block.excuse or block.language == "promql":
                continue
            try:
                if scene := scenes.find(scenes.BEFORE, block):
                    scene(reader)
                if block.language in ("", "text", "json"):
                    compare_output(reader, block, printed_before)
                else:
                    assert block.language in RUNNERS, f"nothing runs a block of {block.language}"
                    printed = RUNNERS[block.language](reader, block)
            except (AssertionError, UsageError, RuntimeError) as error:
                faults.append(f"{page.name}:{block.line}: {error}")
    if queries := [block for block in page.blocks if block.language == "promql"]:
        try:
            check_queries(folder, queries)
        except AssertionError as error:
            faults.append(f"{page.name}: {error}")
    return faults


def pages_to_follow():
    """Those that may wait for the demo come last."""
    names = (name for name, page in PAGES.items() if page.blocks and name not in TESTED_ELSEWHERE)
    return sorted(names, key=lambda name: bool(READS_THE_STORE.search(PAGES[name].text)))


@pytest.mark.parametrize("name", pages_to_follow())
def test_the_page_can_be_followed(name, tmp_path, world):
    if faults := faults_of(PAGES[name], tmp_path, world):
        pytest.fail("\n\n".join(faults), pytrace=False)


@pytest.mark.parametrize(
    ("name", "right", "wrong", "says"),
    [
        ("docs/analyze.md", "--format html", "--formt html", "unrecognized arguments: --formt"),
        ("docs/commands.md", "router: misrouted", "router: lost", "router: lost; support got it instead` is not in"),
        ("docs/configuration.md", "none_is: empty", "none_is: nothing", "none_is"),
        ("docs/metrics.md", "sum(increase(", "sum(increse(", "increse"),
    ],
)
def test_a_planted_mistake_is_found(name, right, wrong, says, tmp_path, world):
    (fault,) = faults_of(Page(ROOT / name, PAGES[name].text.replace(right, wrong)), tmp_path, world)
    assert says in fault


@pytest.mark.parametrize(
    "block",
    ["```toml\na = 1\n```", "```sh\nterraform apply\n```", "```\nIt works.\n```", "```python\nloopwatch.tol()\n```"],
)
def test_a_new_block_has_to_run_or_say_why_not(block, tmp_path, world):
    assert faults_of(Page(ROOT / "docs/new.md", block), tmp_path / "bare", world)
    assert not faults_of(Page(ROOT / "docs/new.md", f"<!-- not run: a sketch -->\n{block}"), tmp_path / "marked", world)


def test_no_scene_has_lost_its_block():
    starts = [block.text.lstrip() for page in PAGES.values() for block in page.blocks]
    wanted = {*scenes.BEFORE, *scenes.OUTPUTS, *scenes.OTHER_FIGURES}
    assert [each for each in wanted if not any(start.startswith(each) for start in starts)] == []
    assert all((ROOT / test).exists() for test in TESTED_ELSEWHERE.values())
