import re
import subprocess
import sys

import pytest

from loopwatch_processor.common.access import Access
from loopwatch_processor.web.app import all_routes
from tests.processor.web.samples import blocked, client_of
from tests.support.stores import store_of

TOKENS = Access("agents", "admins", "readers")
# These are only settings: the client calls the app directly, and nothing listens.
EVERYWHERE = {"web": "0.0.0.0:9464"}


@pytest.mark.parametrize(
    ("host", "settings", "access", "status"),
    [
        ("localhost:9464", {}, None, 200),
        ("LOCALHOST.", {}, None, 200),
        ("127.0.0.1:1", {}, None, 200),
        ("[::1]:9464", {}, None, 200),
        ("other.example", {}, None, 403),
        ("other.example", {}, TOKENS, 403),
        ("localhost.other.example", {}, None, 403),
        ("127.0.0.1.other.example", {}, None, 403),
        ("localhost@other.example", {}, None, 403),
        ("192.0.2.7:9464", {}, None, 403),
        ("watch.example:443", {"allowed_hosts": ("Watch.example",)}, None, 200),
        ("watch.example", {"allowed_hosts": ("https://watch.example:8443/",)}, None, 200),
        ("a.watch.example", {"allowed_hosts": ("*.watch.example",)}, None, 200),
        ("192.0.2.7:9464", EVERYWHERE, None, 200),
        ("other.example", EVERYWHERE, None, 403),
        ("other.example", EVERYWHERE, Access(None, "admins"), 403),
        ("loopwatch.monitoring.svc", EVERYWHERE, TOKENS, 200),
        ("other.example", EVERYWHERE | {"allowed_hosts": ("watch.example",)}, TOKENS, 403),
    ],
)
def test_the_host_must_be_ours(host, settings, access, status):
    headers = {"Host": host, "Authorization": "Bearer admins"}
    assert (
        client_of(store_of([]), access, **settings).get("/api/v1/lessons?service=shop", headers=headers).status_code
        == status
    )


@pytest.mark.parametrize(
    ("headers", "is_let_in"),
    [
        ({}, True),
        ({"Origin": "http://localhost"}, True),
        ({"Origin": "https://behind-a-proxy.example", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://other.example"}, False),
        ({"Origin": "http://localhost:3000"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-site"}, False),
    ],
)
@pytest.mark.parametrize("path", ["/review", "/api/v1/quarantine"])
def test_another_site_cannot_change_anything(headers, is_let_in, path):
    store = store_of([blocked()])
    (item,) = store.reviews.page().items
    client_of(store).post(f"{path}/{item.id}/release", headers=headers, auth=("on call", ""))
    assert store.reviews.get(item.id).state == ("released" if is_let_in else "pending")


def test_only_feedback_and_lessons_are_open_to_agents_and_only_assets_to_anyone():
    client = client_of(store_of([]), TOKENS)

    def reached_with(token):
        reached = []
        for route in all_routes():
            path = re.sub(r"<any\('?([\w.]+).*?>|<[\w:]+>", lambda part: part[1] or "abcdef", route.path)
            response = client.open(path, method=route.method, headers={"Authorization": f"Bearer {token}"})
            reached += [path] if response.status_code not in (401, 403) else []
        return reached

    assert reached_with("wrong") == ["/static/style.css"]
    assert reached_with("agents") == ["/static/style.css", "/api/v1/lessons"]
    assert len(reached_with("admins")) == len(all_routes())
    assert len(reached_with("readers")) == sum(
        route.method == "GET" and route.role in ("reader", None) for route in all_routes()
    )


def test_the_read_token_opens_the_page_and_changes_nothing():
    store = store_of([blocked()])
    (item,) = store.reviews.page().items
    client = client_of(store, TOKENS)
    assert client.get(f"/chains/{item.trace_id}", auth=("on call", "readers")).status_code == 200
    # A browser then asks for the admin's token.
    assert client.post(f"/review/{item.id}/release", auth=("on call", "readers")).status_code == 401
    refused = client.post(f"/api/v1/quarantine/{item.id}/release", headers={"Authorization": "Bearer readers"})
    assert (refused.status_code, "LOOPWATCH_ADMIN_TOKEN" in refused.text) == (403, True)
    assert store.reviews.get(item.id).state == "pending"
    assert not TOKENS.allows("agent", "Bearer readers")
    assert not Access(read_token="readers").allows("admin", None)


def test_a_browser_is_asked_to_log_in_until_it_gives_the_admins_token():
    client = client_of(store_of([blocked()]), TOKENS)
    for login in (None, ("me", "wrong"), ("me", "agents")):
        assert client.get("/review", auth=login).headers["WWW-Authenticate"].startswith("Basic")
    assert 'name="who" value="on call"' in client.get("/review", auth=("on call", "admins")).text


@pytest.mark.parametrize("path", ["/", "/nothing", "/api/v1/summary"])
def test_no_answer_is_kept_or_framed(path):
    headers = client_of(store_of([])).get(path).headers
    assert headers["Cache-Control"] == "no-store"
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(headers["Content-Security-Policy"].split("; "))


def test_an_idle_processor_loads_neither_jinja_nor_werkzeug():
    program = "import sys, loopwatch_processor.serve.processor; print({'jinja2', 'werkzeug'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
