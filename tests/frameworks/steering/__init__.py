"""Breakers where frameworks differ: interrupts, typed output, retry budgets, teams and other kinds of tool."""
