"""Haystack's Agent."""
