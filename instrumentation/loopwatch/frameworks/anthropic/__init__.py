"""The plain Anthropic client: Messages."""
