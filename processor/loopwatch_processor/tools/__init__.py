"""The commands that run a program: doctor, drill and demo."""
