"""Translates the attributes of any emitter's spans into records. No rule lives here."""
