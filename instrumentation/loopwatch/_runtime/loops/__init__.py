"""Hand-written loops on a provider's client, which only their messages tell of. Begin with `exchanges`."""
