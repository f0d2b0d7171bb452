"""What the adapters of the providers' own clients share. Begin with `patching`."""
