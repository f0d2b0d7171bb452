"""Google's Agent Development Kit. A plugin would miss the runners that exist already, so the adapter patches."""
