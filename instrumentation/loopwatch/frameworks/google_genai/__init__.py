"""The Google Gen AI client, for Gemini and Vertex AI, with its automatic function calling."""
