"""Pydantic AI: runs, models, tools and conversation stores."""
