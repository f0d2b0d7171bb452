"""Importers of conversations, which have messages and no spans. `dialogue` makes the spans for all of them."""
