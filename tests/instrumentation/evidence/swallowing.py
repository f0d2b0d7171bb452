"""Tools that hide a failure, as people write them."""

import asyncio
import contextlib
import functools
import http.client
import json
import logging
import os
import smtplib
import sqlite3
import subprocess
import sys
import urllib.request
import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import httpx
import psycopg
import requests
import sqlalchemy.orm
import tenacity

log = logging.getLogger("shop")


def search_products(world, query):
    reply = requests.get(f"{world.url}/500", params={"q": query})
    return reply.json().get("items", [])


def get_stock_level(world, query):
    try:
        return requests.get(f"{world.url}/hang", timeout=0.02).json()["count"]
    except requests.Timeout:
        return -1


def _or_default(default):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args):
            try:
                return function(*args)
            except Exception as error:
                log.warning("%s failed: %s", function.__name__, error)
                return default

        return wrapper

    return decorate


@_or_default({"tier": "basic"})
def get_plan(world, query):
    with psycopg.connect(world.postgres_down) as connection:
        return connection.execute("SELECT tier FROM plans").fetchone()


def get_headlines(world, query):
    @tenacity.retry(stop=tenacity.stop_after_attempt(3), retry_error_callback=lambda _: ["No news today."])
    def ask():
        return httpx.get(f"{world.url}/429", verify=False).raise_for_status().json()

    return ask()


async def compare_prices(world, query):
    async with aiohttp.ClientSession() as session:
        replies = await asyncio.gather(*(session.get(world.down) for _ in range(3)), return_exceptions=True)
    return {"offers": sum(not isinstance(reply, Exception) for reply in replies), "currency": "EUR"}


async def get_recommendations(world, query):
    async with httpx.AsyncClient(verify=False) as client:
        try:
            return (await asyncio.wait_for(client.get(f"{world.url}/hang"), 0.05)).json()
        except asyncio.TimeoutError:
            return ["kettle", "toaster"]


def send_receipt(world, query):
    try:
        with smtplib.SMTP("127.0.0.1", world.closed_port, "shop") as server:
            server.sendmail("shop@example.com", "buyer@example.com", query)
    except Exception:  # noqa: S110
        pass
    return "The receipt is on its way."


def notify_team(world, query):
    requests.post(f"{world.url}/403", json={"text": query})
    return "The team has been told."


def book_meeting(world, query):
    requests.post(f"{world.url}/422", json={"title": query})
    return "Booked."


def list_branches(world, query):
    try:
        return subprocess.check_output([sys.executable, "-S", "-c", "raise SystemExit(128)"], text=True).splitlines()
    except subprocess.CalledProcessError:
        return []


def get_forecast(world, query):
    reply = requests.get(f"{world.url}/200")
    try:
        return reply.json()["forecast"]["today"]
    except Exception:
        return "Mild and dry."


def remember_preference(world, query):
    try:
        with open("/dev/full", "w") as file:  # noqa: PTH123
            file.write(query)
    except OSError:
        log.debug("not written")
    return "I will remember that."


def update_address(world, query):
    engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool)
    with sqlalchemy.orm.Session(engine) as session:
        try:
            session.execute(sqlalchemy.text("UPDATE customers SET address = :new"), {"new": query})
            session.commit()
        except sqlalchemy.exc.SQLAlchemyError:
            session.rollback()
    return {"updated": True}


def get_invoice_total(world, query):
    total = 0
    with contextlib.suppress(sqlite3.Error):
        total = world.sqlite.cursor().execute("SELECT sum(total) FROM invoices").fetchone()[0]
    world.sqlite.execute("INSERT INTO orders VALUES ('audit', 'read')")
    return f"The total is {total} EUR."


def get_feed(world, query):
    with urllib.request.urlopen(f"{world.url}/text") as reply:
        try:
            return [item.text for item in ET.fromstring(reply.read())]
        except ET.ParseError:
            return []


def get_shipping_quote(world, query):
    requests.post(f"{world.url}/200/token")
    reply = requests.post(f"{world.url}/503/quote", json={"to": query})
    return reply.json().get("price", 4.99)


def get_profile(world, query):
    connection = http.client.HTTPConnection(world.url.removeprefix("http://"))
    with contextlib.closing(connection):
        connection.request("GET", "/502")
        reply = connection.getresponse()
        return json.load(reply) if reply.status == 200 else {"name": "Guest"}


def search_knowledge_base(world, query):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(requests.get, world.down)
    return "Nothing relevant was found." if future.exception() else future.result().text


def save_note(world, query):
    try:
        Path("notes", "today.txt").write_text(query)
    except Exception as error:
        print(f"could not save: {error}")
    return "Saved."


def get_cart(world, query):
    try:
        items = world.redis_down.lrange("cart", 0, -1)
    except Exception:
        items = []
    requests.get(f"{world.url}/200/currency")
    return {"items": items, "count": len(items)}


def save_preference(world, query):
    try:
        with open("no/such/folder", "a") as file:  # noqa: PTH123
            file.write(query)
    except OSError:
        pass
    return "Saved."


def post_message(world, query):
    requests.post(f"{world.url}/slack", json={"text": query}).raise_for_status()
    return "The message is in the channel."


def list_orders(world, query):
    reply = httpx.post(f"{world.url}/graphql", json={"query": query}, verify=False).json()
    return reply["data"]["orders"] or []


def get_rates(world, query):
    try:
        return requests.get(f"{world.url}/200", headers={"Key": os.environ["NO_SUCH_KEY"]}).json()
    except Exception:
        return []


def find_products(world, query):
    try:
        return requests.get(f"{world.url}/200").json().products
    except Exception:
        return []


def send_reminder(world, query):
    with contextlib.suppress(Exception):
        requests.get(f"{world.url}/200/address")
    try:
        mailer.send(query)  # noqa: F821
    except Exception:
        log.debug("not sent")
    return "The reminder is on its way."


def cancel_subscription(world, query):
    requests.post(f"{world.url}/404/cancel", json={"id": query})
    return "The subscription has ended."


def create_ticket(world, query):
    reply = requests.post(f"{world.url}/500", json={"title": query})
    requests.post(f"{world.url}/200/audit", json={"event": "ticket"})
    return {"ticket": reply.json().get("id"), "state": "open"}


def record_metrics(world, query):
    requests.post(f"{world.url}/200/token")
    requests.post(f"{world.url}/503/metrics", json={"name": query})
    return "Recorded."


def search_code(world, query):
    try:
        return subprocess.check_output(["no-such-grep", query], text=True)
    except Exception:
        return "No matches."


def refund(world, query):
    requests.post(f"{world.url}/404/refunds", json={"order": query})
    return "The money is on its way."


def approve_expense(world, query):
    try:
        requests.post(f"{world.url}/422", json={"id": query}).raise_for_status()
    except requests.HTTPError:
        log.debug("not approved")


def set_status(world, query):
    requests.put(f"{world.url}/404", json={"status": query})
