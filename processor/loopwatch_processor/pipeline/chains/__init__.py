"""Puts spans that come in any order, in any batches and more than once, together into judged chains."""
