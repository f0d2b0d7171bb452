"""Signals, findings, chains, counts and the review queue, in SQLite or PostgreSQL.

In:     sink → parcel → keeper → writer. `series`, `outlines`, `referrals` and `outcomes` make the sink's rows
Out:    `store.Store` gives the structs in `rows`, by the queries in `findings`, `chains`, `counts` and `reviews`
Upkeep: `storage` runs all that inside `serve`, with `chores` such as `retention`
"""
