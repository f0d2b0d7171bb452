"""AutoGen: AgentChat's agents and teams, and the core's model clients, tools and memory."""
