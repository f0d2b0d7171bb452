"""What the OpenAI and Anthropic adapters share: the two clients are built alike, and differ in their APIs."""
