"""Signals, findings, chains, counts and the review queue, in SQLite or PostgreSQL.

In:     `sink` → `write_queue` → `writer`. `series`, `chain_summary`, `referrals` and `outcomes` make the sink's rows.
Out:    `store.Store` gives the structs in `rows`, by the queries in `queries`, `outcomes` and `reviews`.
Upkeep: `storage` runs all that inside `serve`, where `scheduler` repeats jobs such as `retention`.
"""
