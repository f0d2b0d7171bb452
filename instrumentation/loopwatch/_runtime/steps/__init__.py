"""A step while it is under way: `operation`, its kinds, and what they need to judge it."""
