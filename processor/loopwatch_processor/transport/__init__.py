"""How requests come and go: the ports, the receivers, the journal and the forwarder."""
