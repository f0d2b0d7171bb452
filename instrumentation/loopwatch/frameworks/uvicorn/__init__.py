"""uvicorn, which makes no steps."""
