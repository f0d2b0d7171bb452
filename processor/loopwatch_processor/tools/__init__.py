"""The tools that run a program: the launcher, the doctor, drills and the demo."""
