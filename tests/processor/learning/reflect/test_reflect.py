import json
import time

import pytest

from loopwatch_core.config import Settings
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.cli import main
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.learning.admission.feedback import Signature
from loopwatch_processor.learning.lessons.repository import LessonRepository
from loopwatch_processor.learning.reflect import embeddings
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.learning.reflect.reflection import reflect
from loopwatch_processor.learning.reflect.remedies import remedy_for
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.rows import Filter
from tests.processor.web.samples import client_of, text_of
from tests.support.feedback import DAY, NOW, START, batches
from tests.support.incidents import stored_incident
from tests.support.scripted_llm import scripted_llm
from tests.support.spans import ADMISSION, GOOD, SECOND
from tests.support.stores import store_of

MISUSED = '{"status": "error", "code": 422, "message": "invalid arguments: order is required"}'


def test_proposals_are_ranked_bounded_by_the_counts_and_not_applied(database):
    traffic = batches(4, result=MISUSED, answer=ADMISSION, name="get_order") + batches(6) + batches(10, result=GOOD)
    first, second = reflect(store_of(traffic, database), Settings(), NOW).proposals
    assert (first.layer, first.change_kind, first.evidence.runs) == ("prompt", "instruction", 6)
    assert (second.layer, second.change_kind, second.evidence.steps) == ("arguments", "knowledge", ["get_order"])
    assert "At most 6 of the 20 runs" in first.expected_effect
    assert "30 points" in first.expected_effect
    assert not first.need.called_for
    assert LessonRepository(database, Settings()).all() == []


def test_running_it_again_makes_no_duplicates_and_keeps_the_first_signal(database):
    store, stored = store_of(batches(3), database), Proposals(database)
    [first] = reflect(store, Settings(), NOW).proposals
    store_of(batches(3, at=START + 6 * DAY), database)
    reflect(store, Settings(), START + 9 * DAY)
    [again] = stored.all()
    assert (again.id, again.first_signal_at, again.evidence.runs) == (first.id, first.first_signal_at, 3)

    reflect(store, Settings(), START + 30 * DAY, Filter(service="another"))
    assert stored.get(first.id[:5]).current
    reflect(store, Settings(), START + 30 * DAY)
    assert not stored.get(first.id).current

    store_of(batches(3, at=START + 40 * DAY), database)
    assert reflect(store, Settings(), START + 41 * DAY).proposals[0].first_signal_at > START + 40 * DAY
    reflect(store, Settings(), START + 400 * DAY)
    assert stored.all() == []


def test_an_open_incident_calls_for_a_change_and_has_a_proposal_though_no_finding_tells_of_it(database):
    store = store_of(batches(6), database)
    stored_incident(database, environment="prod", measure="same_result", summary="gave the same result")
    first, second = reflect(store, Settings(), NOW).proposals
    assert (first.incident, first.evidence.steps, second.incident) == ("abcdef012345", ["refund"], "")
    assert "cache" in first.change
    assert first.need.called_for
    assert second.need.called_for


@pytest.mark.parametrize(("runs_before", "says"), [(500, "from 0%"), (0, "with no past")])
def test_a_proposal_gives_an_earlier_rate_only_if_there_was_one(database, runs_before, says):
    store = store_of([], database)
    stored_incident(database, before=Share(0, runs_before))
    (proposal,) = reflect(store, Settings(), NOW).proposals
    assert f"in 100% of runs, {says}" in proposal.problem


@pytest.mark.parametrize("code", CATALOGUE)
@pytest.mark.parametrize("reason", ["timeout", "invalid_arguments"])
def test_without_a_model_no_prompt_is_changed(code, reason):
    remedy = remedy_for(Signature("shop", "prod", "cron", "save", code, reason), has_model=False)
    assert (remedy.kind != "instruction", remedy.layer != "prompt", remedy.lesson) == (True, True, "")


def test_services_and_environments_do_not_add_up():
    store = store_of(batches(2) + batches(2, service="desk") + batches(2, environment="staging"))
    found = reflect(store, Settings(), NOW)
    assert (found.proposals, len(found.held_back)) == ([], 3)


@pytest.mark.parametrize("code", [*CATALOGUE, "FDB-999"])
def test_every_finding_has_a_remedy(code):
    remedy = remedy_for(Signature("shop", "prod", "support", "find {parcel}", code, "timeout"))
    assert remedy.change
    assert remedy.lesson
    assert "{" not in remedy.change + remedy.lesson


def three_tools():
    errors = {
        "track": "Error: the connection to the carrier timed out",
        "quote": "Error: timed out while connecting to the carrier",
        "pay": "Error: the card issuer did not approve before the deadline (timeout)",
    }
    return store_of([each for name, error in errors.items() for each in batches(3, result=error, name=name)])


@pytest.mark.slow
def test_failures_that_mean_the_same_share_a_proposal():
    hub = pytest.importorskip("huggingface_hub")
    try:
        for name in ("tokenizer.json", "onnx/model.onnx"):
            hub.hf_hub_download(embeddings.DEFAULT_MODEL, name)
    except Exception as error:
        pytest.skip(f"the model {embeddings.DEFAULT_MODEL} cannot be had: {type(error).__name__}")
    store = three_tools()
    apart = reflect(store, Settings(), NOW).proposals
    joined = reflect(store, Settings(), NOW, use_meaning=True).proposals
    assert [each.evidence.steps for each in joined] == [["quote", "track"], ["pay"]]
    assert {each.id for each in joined} < {each.id for each in apart}
    assert sum(each.current for each in Proposals(store.database).all()) == 2


def test_without_the_model_it_says_so_unless_the_model_was_asked_for(monkeypatch, tmp_path):
    monkeypatch.setattr(embeddings, "DEFAULT_MODEL", str(tmp_path))
    found = reflect(three_tools(), Settings(), NOW, use_meaning=True)
    assert len(found.proposals) == 3
    assert found.notes[0].startswith("Clustered by signature only.")
    with pytest.raises(embeddings.NoEmbeddings):
        reflect(three_tools(), Settings(embeddings_model=str(tmp_path)), NOW, use_meaning=True)


@pytest.fixture
def command(tmp_path, capsys):
    database, at = Database.open(Settings(data=str(tmp_path))), time.time_ns() - 3600 * SECOND
    result = "Error: timed out \x1b[2J ![x](http://127.0.0.1/x) <b> @all"
    store_of(batches(3, result=result, at=at) + batches(1, result="null", at=at), database)
    database.close()

    def run(*arguments, status=0):
        assert main([*arguments, "--data", str(tmp_path)]) == status
        return capsys.readouterr()

    return run


def test_each_format_shows_the_checks_and_keeps_text_from_traces_inert(command):
    text, markdown = command("reflect").out, command("reflect", "--format", "markdown").out
    assert "No change is called for in shop (prod)" in text
    assert "FAILS: in 1 run" in text
    assert "\x1b" not in text
    assert "## 1. find\\_parcel failed" in markdown
    assert "\\!\\[x\\](http:\u2060//127.0.0.1/x) &lt;b&gt; @\u2060all" in markdown
    report = json.loads(command("reflect", "--format", "json").out)
    names = [check["name"] for check in report["proposals"][0]["checks"]]
    assert names == ["repeats", "one step", "fresh", "credible", "golden set"]
    assert [each["code"] for each in report["held_back"]] == ["FDB-003"]


def test_a_proposal_becomes_a_lesson_only_where_its_evidence_came_from(command):
    [proposal] = json.loads(command("reflect", "--format", "json").out)["proposals"]
    accept = "lessons", "add", "--proposal", proposal["id"], "--by", "me"
    assert "--scope cannot" in command(*accept, "--scope", "global", status=2).err
    command(*accept)
    command(*accept)
    [lesson] = json.loads(command("lessons", "--format", "json").out)
    assert (lesson["service"], lesson["environment"], lesson["agent"]) == ("shop", "prod", "support")
    assert (lesson["source"], lesson["text"]) == (f"proposal {proposal['id']}", proposal["lesson"])


def test_a_rewording_is_marked_and_is_asked_for_only_by_the_flag(command, monkeypatch):
    assert "llm_url" in command("reflect", "--reword", status=2).err
    with scripted_llm(lambda request: "Say so\nwhen it fails.") as (url, requests):
        monkeypatch.setenv("LOOPWATCH_LLM_URL", url)
        monkeypatch.setenv("LOOPWATCH_LLM_MODEL", "small")
        command("reflect")
        assert not requests
        assert "model-written  (small) Say so when it fails." in command("reflect", "--reword").out
        assert len(requests) == 1
        assert "@all" not in repr(requests)


def test_the_page_shows_proposals_and_takes_an_acceptance():
    store = store_of(batches(3, name="<i>find</i>"))
    client = client_of(store)
    assert "No proposals" in text_of(client.get("/proposals"))
    [proposal] = reflect(store, Settings(), NOW).proposals
    page = client.get("/proposals")
    assert proposal.expected_effect in text_of(page)
    assert "<i>" not in page.text
    assert client.post(f"/proposals/{proposal.id}/accept", data={"who": "me", "text": "Say so."}).status_code == 303
    assert "Accepted as a lesson" in text_of(client.get("/proposals"))
    assert "Say so." in text_of(client.get("/lessons"))
    assert client.post("/proposals/0000/accept", data={"who": "me"}).status_code == 404
    assert [item["id"] for item in client.get("/api/v1/proposals").json["items"]] == [proposal.id]
