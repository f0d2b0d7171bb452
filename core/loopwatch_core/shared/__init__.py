"""What the agent and the processor must agree on about policies, lessons and drills."""
