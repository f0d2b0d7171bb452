"""Agno: agents and teams."""
