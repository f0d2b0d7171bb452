"""The lessons that the store keeps. Their rules are in `loopwatch_core.shared.lessons`."""
