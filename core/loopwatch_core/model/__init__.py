"""The data that the rules work on: steps, prompts, signals and findings."""
