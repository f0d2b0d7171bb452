"""From paths to records: bytes, gzip, JSON and tables. Nothing here knows what a record means."""
