"""Bounded views of text and values: excerpts, digests, masking, and users' patterns."""
