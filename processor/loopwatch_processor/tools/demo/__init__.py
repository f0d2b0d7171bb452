"""`loopwatch demo`. The agent runs as a child process, and knows nothing of loopwatch."""
