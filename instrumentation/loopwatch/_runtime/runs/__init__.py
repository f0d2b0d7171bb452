"""What the steps of one run share, and how they become spans. Begin with `run`."""
