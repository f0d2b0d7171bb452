"""The Ollama client: chat and generate."""
