"""Incidents, and the observations and profiles that they rest on, hold nothing of a result's secrets."""

import json
import zlib

from loopwatch_processor.store.schema import metadata

KEY = "sk_live_zqxAbcdefghijklmnopqrst"
SECRETS = {KEY: 1, "zqx@example.com": {"password": "zqx-pass"}}
FIELDS = {"carrier": "zqx", "depot": "north", "parcel": "small", "weight": 3}


def stored_bytes(database):
    with database.read() as connection:
        rows = {table.name: connection.execute(table.select()).all() for table in metadata.sorted_tables}
    unpacked = [zlib.decompress(row.counts) for row in rows["observations"]]
    assert all(rows[name] for name in ("observations", "incident_monitors", "incidents", "incident_outbox"))
    return repr((rows, unpacked))


def test_no_table_holds_a_secret_key_value_or_error(new_shop):
    shop = new_shop()
    shop.play(100, json.dumps(FIELDS | SECRETS))
    shop.play(20, json.dumps({"note": "zqx"}))
    shop.play(20, f"Error: {KEY} of zqx@example.com was refused")
    stored = stored_bytes(shop.database)
    assert "carrier" in stored
    assert "zqx" not in stored
