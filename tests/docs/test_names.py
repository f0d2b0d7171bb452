"""What a page names must exist: commands, flags, make targets, files, links, settings, metrics and attributes.

This also covers the blocks that test_blocks.py cannot run.
"""

import argparse
import ast
import json
import re
import shlex
from functools import cache

import pytest
import yaml

import loopwatch
from loopwatch.frameworks import ADAPTERS
from loopwatch_core import attributes
from loopwatch_core.config import CONFIG_VARIABLE, Settings
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.cli import build_parser
from loopwatch_processor.metrics import catalogue
from tests.docs.manual import PAGES, ROOT, Page, without_brackets

FOLDERS = "benchmarks core deploy examples grafana instrumentation processor proto requirements tests".split()
# Names that belong to other programs, or that an example makes up, and that no file of ours has.
FOREIGN = {"--build-arg", "file_storage", "is_toxic", "max_connections"}
NOT_ATTRIBUTES = {"loopwatch.yaml", "loopwatch.db", "loopwatch.example.com", "loopwatch.control.v1"}
NOT_METRICS = {"loopwatch_core", "loopwatch_processor", "loopwatch_proto", "loopwatch_drill"}


class Refused(Exception):
    pass


def _refuse(message):
    raise Refused(message)


def _parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                yield from _parsers(each)


@cache
def parser(whole):
    """The real one. Unless the command must be `whole`, as in prose it need not, nothing is required."""
    top = build_parser()
    for each in _parsers(top):
        each.allow_abbrev, each.error = False, _refuse
        for action in each._actions:
            if action.type:  # capitals stand for a value
                action.type = lambda text, read=action.type: text if text.isupper() else read(text)
        for part in () if whole else (*each._actions, *each._mutually_exclusive_groups):
            part.required = False
    return top


@cache
def words_of_the_code():
    files = (file for folder in FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file())
    wanted = (file for file in files if not {"__pycache__", "docs"} & set(file.relative_to(ROOT).parts))
    text = "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in (*wanted, ROOT / "Makefile"))
    return (
        set(re.findall(r"\w+", text)),
        set(re.findall(r"--[\w-]+", text)),
        set(re.findall(r"loopwatch\.[\w.]+", text)),
    )


def refused_commands(page):
    for text, whole in [(each, True) for each in page.commands] + [(each, False) for each in page.inline]:
        for command in re.findall(r"(?:^|[|&] |bin/|=[^<\s]+ )loopwatch ((?:(?! [|<>&]).)+)", without_brackets(text)):
            words = [word.rstrip("…") for word in shlex.split(command, comments=True) if word != "…"]
            try:
                if not {"--help", "--version"} & set(words[:1] + words[-1:]):
                    parser(whole).parse_args(words)
            except Refused as error:
                yield f"loopwatch {command}: {error}"


def unknown_flags(page):
    ours = {flag for each in _parsers(parser(True)) for flag in each._option_string_actions}
    named = (flag for code in page.inline if code.startswith("--") for flag in re.findall(r"--[\w-]+", code))
    return set(named) - ours - words_of_the_code()[1] - FOREIGN


def missing_targets(page):
    targets = " ".join(re.findall(r"^([\w -]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)).split()
    named = (re.match(r"(?:\w+=\S+ )*make ([a-z][\w-]*)", code) for code in page.commands + page.inline)
    return {found[1] for found in named if found} - set(targets)


def missing_files(page):
    code = "\n".join(page.commands + page.inline)
    paths = re.findall(rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)}|docs)/[\w/.*-]*", code)
    modules = re.findall(rf"python -m ((?:{'|'.join(FOLDERS)}|docs)[\w.]*)", code)
    wanted = [path.replace("NAME", "*").rstrip("/") for path in paths]
    absent = [path for path in wanted if not any(ROOT.glob(path))]
    places = {module: ROOT / module.replace(".", "/") for module in modules}
    return absent + [name for name, at in places.items() if not (at.is_dir() or at.with_suffix(".py").is_file())]


def broken_links(page):
    for link in page.links:
        path, _, anchor = link.partition("#")
        target = (page.path.parent / path).resolve() if path else page.path
        if not target.exists() or (anchor and anchor not in Page(target).anchors):
            yield link


def unknown_settings(page):
    variables = {f"LOOPWATCH_{name.upper()}" for name in Settings.__struct_fields__} | {CONFIG_VARIABLE}
    return set(re.findall(r"LOOPWATCH_\w+", page.text)) - variables


def unknown_metrics(page):
    metrics = {value.name for value in vars(catalogue).values() if isinstance(value, catalogue.Metric)}
    named = set(re.findall(r"\bloopwatch_\w+\b(?!\*)", page.text)) - metrics - NOT_METRICS
    return [name for name in named if re.sub("_(bucket|sum|count)$", "", name) not in metrics]


def unknown_rules(page):
    rules = re.findall(r"(?:alert|record): (\S+)", (ROOT / "deploy/prometheus/rules.yml").read_text(encoding="utf-8"))
    return set(re.findall(r"\bLoopwatch[A-Z]\w+|\bloopwatch:[a-z_]+:\w+", page.text)) - set(rules)


def unknown_attributes(page):
    known = {value for name, value in vars(attributes).items() if name.isupper()}
    known |= {f"loopwatch.{name}" for name in (*loopwatch.__all__, *ADAPTERS)} | words_of_the_code()[2] | NOT_ATTRIBUTES
    return set(re.findall(r"\bloopwatch(?:\.[a-z]\w*)+\b(?!\.?\*)", page.text)) - known


def unknown_codes(page):
    return set(re.findall(r"FDB-\d+", page.text)) - set(CATALOGUE)


def unknown_identifiers(page):
    """Such as a setting or a JSON field that was renamed."""
    named = {code for code in page.inline if re.fullmatch(r"[a-z]+(_[a-z]+)+", code)}
    return named - words_of_the_code()[0] - FOREIGN


def unreadable_blocks(page):
    readers = {"python": ast.parse, "json": json.loads, "yaml": yaml.safe_load}
    for block in page.blocks:
        try:
            readers.get(block.language, str)(block.text)
        except (SyntaxError, ValueError, yaml.YAMLError) as error:
            yield f"line {block.line}: {error}"


# Each check, with a mistake that it has to find.
CHECKS = {
    refused_commands: "`loopwatch findings --sinse 1h`",
    unknown_flags: "`--sinse`",
    missing_targets: "```sh\nmake demos\n```",
    missing_files: "`python -m benchmarks.nothing`",
    broken_links: "[concepts](concepts.md#nothing)",
    unknown_settings: "`LOOPWATCH_SETTEL`",
    unknown_metrics: "`loopwatch_step_total`",
    unknown_rules: "`LoopwatchToolFails`",
    unknown_attributes: "`loopwatch.outcomes`",
    unknown_codes: "FDB-099",
    unknown_identifiers: "`max_open_turns`",
    unreadable_blocks: "<!-- not run: a sketch -->\n```yaml\na: [1\n```",
}


@pytest.mark.parametrize("name", PAGES)
def test_all_that_the_page_names_exists(name):
    assert {check.__name__: found for check in CHECKS if (found := sorted(check(PAGES[name])))} == {}


@pytest.mark.parametrize("check", CHECKS)
def test_a_planted_mistake_is_found(check):
    assert list(check(Page(ROOT / "docs/planted.md", CHECKS[check])))


def test_the_index_leads_to_every_page():
    listed = {f"docs/{link.partition('#')[0]}" for link in PAGES["docs/README.md"].links}
    assert {name for name in PAGES if name.startswith("docs/")} - listed <= {"docs/README.md"}
