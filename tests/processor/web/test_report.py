import re

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.cli import main
from loopwatch_processor.report import as_html
from tests.processor.web.samples import blocked, long_run, misrouted, trace_of
from tests.support.incidents import runs_until
from tests.support.spans import ERROR, GOOD, Trace, batch, json_line, run
from tests.support.stores import store_of


def test_analyze_writes_one_file_whose_links_all_lead_into_it(tmp_path, capfd):
    traces = tmp_path / "traces.jsonl"
    traces.write_text(json_line(misrouted()) + "{broken\n" + json_line(run(*[ERROR] * 5)))
    assert main(["analyze", str(traces), "--format", "html", "--fail-on", "FDB-006"]) == 1
    html = capfd.readouterr().out
    ids = re.findall(r' id="([^"]+)"', html)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href|src|action)="([^"]*)"', html)) <= {f"#{each}" for each in ids}
    assert all(words in html for words in ("Went here instead", "could be read. traces.jsonl", 'id="savings"'))
    assert "To stay small" not in html


def test_analyze_opens_on_the_incidents_and_on_nothing_green_without_a_past(tmp_path, capfd):
    def first_view(*results):
        traces = tmp_path / "traces.jsonl"
        traces.write_text("".join(map(json_line, runs_until(1_700_000_000 * 10**9, *results))))
        assert main(["analyze", str(traces), "--format", "html"]) == 0
        html = capfd.readouterr().out
        assert set(re.findall(r'href="#([^"]*)"', html)) <= set(re.findall(r' id="([^"]+)"', html))
        return html.split('<section class="view"')[1]

    assert all(words in first_view(*[GOOD] * 50, *[ERROR] * 8) for words in ("refund", "usually 0%", "First bad chain"))
    assert "Nothing got worse in these 50 runs" in first_view(*[GOOD] * 50)
    assert "3 runs cannot show what is usual" in first_view(*[GOOD] * 3)


def test_spans_that_are_too_poor_to_judge_give_no_green(tmp_path, capfd):
    traces = tmp_path / "traces.jsonl"
    traces.write_text("".join(json_line(Trace().agent().end()) for _ in range(50)))
    main(["analyze", str(traces), "--format", "html"])
    html = capfd.readouterr().out
    assert all(words in html for words in ("too poor to judge", "50 of 50 runs have no span of a model call"))
    assert "verdict good" not in html


def test_a_large_report_keeps_the_rare_finding_and_says_what_it_left_out():
    rare = misrouted()
    html = as_html.html_report(store_of([batch(rare), *(batch(run(ERROR)) for _ in range(as_html.MOST_CHAINS + 20))]))
    assert html.count('<figure class="panel">') == as_html.MOST_CHAINS
    assert f'id="{trace_of(rare)}-chain"' in html
    assert "has 100 chains and lists 300 of 363 findings" in html


def test_long_chains_cannot_make_the_file_larger_than_its_limit(monkeypatch):
    monkeypatch.setattr(as_html, "_CHAINS_SIZE", 100_000)
    html = as_html.html_report(store_of([batch(long_run(20, failing=range(20))) for _ in range(8)]))
    assert len(html) < 160_000
    assert "To stay small" in html


def test_blocked_content_stays_out_of_the_file():
    html = as_html.html_report(store_of([blocked(content="for reviewers alone")]))
    assert ("card_filter blocked the result" in html, "for reviewers alone" in html) == (True, False)


def test_an_empty_store_gives_a_report_that_says_so():
    assert "No agent spans" in as_html.html_report(store_of([]))


def test_a_report_can_keep_to_one_version():
    old, new = {"service.version": "old"}, {"service.version": "new"}
    batches = [batch(misrouted(), **old), blocked("old_rule", **old), batch(run(ERROR), **new)]
    store = store_of(batches, rules=Rules(review_surprises=True))
    html = as_html.html_report(store, version="new")
    assert all(words in html for words in ("1 run, 4 steps · version new", "FDB-009", "<h2>1 item</h2>"))
    assert not any(words in html for words in ("FDB-006", "old_rule", "To stay small"))
