import json
import time

import pytest
from hypothesis import given, settings

from loopwatch_core import attributes as ours
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_core.shared.lessons import ON_THE_WIRE, TASK_LIFE
from loopwatch_processor.cli import main
from loopwatch_processor.learning.lessons import repository
from loopwatch_processor.learning.lessons.repository import LessonRepository
from loopwatch_processor.learning.lessons.service import LessonsService
from loopwatch_processor.store.database import Database
from loopwatch_proto import control_pb2 as pb
from tests.processor.web.samples import blocked, client_of, text_of
from tests.support.feedback import DAY
from tests.support.lessons import askers, is_entitled, some_lessons
from tests.support.spans import batch, key_values
from tests.support.stores import blocked_run, store_of


def after(database, nanoseconds):
    return LessonRepository(database, Settings(), lambda: time.time_ns() + nanoseconds)


def texts(stored):
    return sorted(entry.lesson.text for entry in stored.live())


def test_a_lesson_fades_unless_confirmed_and_can_be_overturned(database):
    stored = after(database, 0)
    ids = {text: stored.add(text, "me", project="shop").lesson.id for text in ("kept", "left", "wrong", "kept")}
    stored.change(ids["kept"][:6], "confirm", "you")
    wrong = stored.change(ids["wrong"], "overturn", "you", "it\0 was not so")
    assert [(event.action, event.by) for event in wrong.history] == [("added", "me"), ("overturned", "you")]
    assert (texts(stored), texts(after(database, 90 * DAY))) == (["kept", "left"], ["kept"])
    with pytest.raises(UsageError, match="was overturned"):
        stored.change(ids["wrong"], "approve", "you")
    after(database, 400 * DAY).add("new", "me", project="shop")
    assert sorted(entry.lesson.text for entry in stored.all()) == ["kept", "new"]


def test_a_full_project_refuses_more_and_leaves_others_alone(monkeypatch):
    monkeypatch.setattr(repository, "MOST_LIVE", 1)
    stored = after(Database.in_memory(), 0)
    stored.add("one", "me", project="shop")
    with pytest.raises(UsageError, match="Overturn some"):
        stored.add("two", "me", project="shop")
    stored.add("three", "me", project="desk")
    assert texts(stored) == ["one", "three"]


@given(some_lessons, askers)
@settings(deadline=None)
def test_a_stream_carries_only_what_its_process_is_entitled_to(service, known, asker):
    service.feed.publish(pb.Lesson(**{name: getattr(each, name) for name in ON_THE_WIRE}) for each in known)
    request = pb.WatchRequest(
        services=[pb.Service(name=asker.service, environment=asker.environment)],
        project="" if asker.project == asker.service else asker.project,
    )
    # A process serves every conversation and agent of its service.
    ours = [each.id for each in known if is_entitled(asker._replace(conversation=each.conversation, agent=""), each)]
    assert [message.id for message in service.feed.part_for(request)] == ours


@pytest.fixture(scope="module")
def service():
    return LessonsService(Settings(), store_of([]))


@given(some_lessons, askers)
@settings(deadline=None, max_examples=25)
def test_the_api_gives_an_asker_only_its_own(known, asker):
    store = store_of([])
    stored = after(store.database, 0)
    for each in known:
        address = {name: getattr(each, name) for name in asker._fields}
        added = stored.add(each.id, "me", scope=each.scope, **address)
        if each.approved:
            stored.change(added.lesson.id, "approve", "you")
    items = client_of(store).get("/api/v1/lessons", query_string=asker._asdict()).json["items"]
    assert {item["text"] for item in items} == {each.id for each in known if is_entitled(asker, each)}


def blocked_in(conversation):
    spans = blocked_run("card_filter", "Refunds go to the card.")
    for span in spans:
        span.attributes.extend(key_values({"gen_ai.conversation.id": conversation}))
    return batch(spans, scope=ours.SCOPE)


@pytest.mark.parametrize("way", ["command", "page", "api"])
def test_a_released_block_is_a_lesson_for_its_task_from_its_release(way, tmp_path):
    with store_of([blocked_in("c-1")], Database.open(Settings(data=str(tmp_path)))) as store:
        client, [item] = client_of(store), store.reviews.page().items

        def heard(**query):
            return client.get("/api/v1/lessons", query_string={"service": "shop"} | query).json["items"]

        assert heard(conversation="c-1") == []
        if way == "command":
            main(["quarantine", "release", item.id, "--by", "me", "--data", str(tmp_path)])
        else:
            client.post(f"{'/review' if way == 'page' else '/api/v1/quarantine'}/{item.id}/release", auth=("me", ""))
        [lesson] = heard(conversation="c-1", agent="support")
        assert (lesson["scope"], lesson["quote"], lesson["state"]) == ("task", "Refunds go to the card.", "active")
        assert heard() == heard(conversation="c-2") == heard(conversation="c-1", agent="writer") == []
        assert after(store.database, TASK_LIFE).live() == []
        with pytest.raises(UsageError, match="belongs to one task"):
            after(store.database, 0).change(item.id, "approve", "me")


def test_without_a_conversation_the_service_hears_of_it_once_and_without_the_content(database):
    store = store_of([blocked(), blocked(), blocked(**{"deployment.environment.name": "drill"})], database)
    for item in store.reviews.page().items + store.reviews.page("expected").items:
        store.reviews.decide(item.id, "released", "me")
    stored = after(database, 0)
    [entry] = stored.all()
    assert (entry.lesson.scope, entry.lesson.service, entry.lesson.quote) == ("project", "shop", "")
    stored.change(entry.lesson.id, "overturn", "me")
    assert stored.live() == []


@pytest.fixture
def command(tmp_path, capsys):
    Database.open(Settings(data=str(tmp_path))).close()

    def run(*arguments, status=0):
        assert main(["lessons", "--data", str(tmp_path), "--format", "json", *arguments]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def test_a_global_lesson_waits_for_a_recorded_approval(command):
    added = command("add", "Never guess an id.", "--scope", "global", "--by", "me")
    assert (added["state"], added["weight"], added["source"]) == ("unapproved", 0, "me")
    assert command("confirm", added["id"], "--by", "me")["state"] == "unapproved"
    approved = command("approve", added["id"], "--by", "you", "--reason", "agreed")
    assert (approved["state"], approved["history"][-1]["who"]) == ("active", "you")
    command("overturn", added["id"], "--by", "you")
    assert (command("list"), len(command("list", "--all")), len(command("--all", "list"))) == ([], 1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "a"], "--project"),
        (["add", " ", "--project", "shop"], "1 to 500 characters"),
        (["add", "a" * 501, "--project", "shop"], "not 501"),
        (["add", "a", "--project", "shop", "--scope", "task"], "needs its conversation"),
        (["add", "a", "--project", "shop", "--scope", "global"], "can have no project"),
        (["add", "--proposal", "abcd"], "no proposal abcd"),
        (["confirm", "abcd"], "no lesson abcd"),
        (["overturn", "%"], "not a lesson's id"),
    ],
)
def test_bad_usage_gets_one_clear_error(command, arguments, message):
    assert message in command(*arguments, "--by", "me", status=2)


def test_the_page_shows_lessons_as_text_and_records_who_changed_them():
    store = store_of([])
    client, stored = client_of(store), after(store.database, 0)
    assert "No lessons" in text_of(client.get("/lessons"))
    path = "/lessons/" + stored.add("<b>Be brief.</b>", "me", scope="global").lesson.id
    assert client.post(f"{path}/approve").status_code == 400
    client.post(f"{path}/approve", data={"who": "you"})
    page = client.get("/lessons")
    assert "approved by you" in text_of(page)
    assert "<b>Be" not in page.text
    page = client.post(f"{path}/overturn", data={"who": "you"}, follow_redirects=True)
    assert "overturned by you" in text_of(page)
    assert stored.live() == []
