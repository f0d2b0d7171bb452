"""The plain OpenAI client: Chat Completions and Responses."""
