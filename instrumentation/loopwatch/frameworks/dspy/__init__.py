"""DSPy: modules, and the ReAct agent."""
