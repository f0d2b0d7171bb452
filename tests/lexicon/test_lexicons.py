import json

import pytest

from loopwatch_core import lexicon
from loopwatch_core.lexicon.rules import PLACES
from loopwatch_core.outcome.notices import notice_in
from loopwatch_core.outcome.reasons import RESULTS
from loopwatch_processor.cli import main
from tests.lexicon.index import FOLDER, index_of, rules_of

ITALIAN = "- {id: it.errore, where: opening, means: failed, patterns: '^impossibile', matches: [Impossibile salvare]}\n"


@pytest.mark.parametrize("topic", PLACES)
def test_the_index_is_that_of_the_files(topic):
    assert (FOLDER / topic / "index.json").read_text("utf-8") == index_of(topic), "run python -m tests.lexicon.index"


def test_each_rule_of_results_has_examples_and_is_triggered_by_them():
    rules = rules_of("results")
    assert len({rule.id for rule in rules}) == len(rules)
    for rule in rules:
        assert rule.matches, rule.id
        assert rule.rejects, rule.id
        for example in rule.matches if rule.patterns else ():
            assert rule.id in {found.id for found, _ in RESULTS.find_all(rule.where[0], example)}, example


def test_a_notice_is_found_by_its_start():
    for rule in rules_of("endings"):
        for example in rule.matches if "notice" in rule.where else ():
            assert notice_in(example).id == rule.id, example


@pytest.fixture
def explain(tmp_path, capsys):
    def run(result, settings="", words=ITALIAN):
        (tmp_path / "words.yaml").write_text(words)
        (tmp_path / "settings.yaml").write_text(settings)
        flags = ["--format", "json", "--config", str(tmp_path / "settings.yaml")]
        code = main(["analyze", "--tool", "get_order", "--result", result, *flags])
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out)

    yield run
    lexicon.use(())


@pytest.mark.parametrize("result", ["Erreur : disque plein", '{"detail": "Taken"}', "null", "[]", "حدث خطأ"])
def test_the_printed_setting_changes_the_verdict(result, explain):
    before = explain(result)
    assert before["rule"]
    assert explain(result, before["setting"])["outcome"] != before["outcome"]


def test_a_users_file_adds_a_language(explain):
    texts = "Impossibile salvare il file", "Il file è stato salvato"
    assert [explain(text)["outcome"] for text in texts] == ["unverified", "unverified"]
    bad, good = (explain(text, "lexicons: words.yaml") for text in texts)
    assert (bad["rule"], bad["enforceable"], good["outcome"]) == ("declared.it.errore", True, "ok")


def test_a_pattern_fits_however_its_accents_and_spaces_were_saved(explain):
    words = "- {id: it.no, where: brief, means: failed, patterns: '^non\xa0e\u0300'}"
    assert explain("Non è salvato", "lexicons: words.yaml", words)["outcome"] == "failed"


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (ITALIAN.replace("^impossibile", "^errore"), "does not match its example"),
        (ITALIAN.replace("opening", "openning"), "opening"),
        ("- {id: a", "not valid YAML"),
        ("", "expected a list of rules"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(words, says, explain):
    assert says in explain("x", "lexicons: words.yaml", words)
