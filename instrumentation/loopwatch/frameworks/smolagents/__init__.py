"""smolagents: ToolCallingAgent and CodeAgent, their tools, managed agents, models and final-answer checks."""
