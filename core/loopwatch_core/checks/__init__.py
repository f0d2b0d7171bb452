"""The checks of a run's behaviour, each of which raises its own findings."""
