"""Incidents: each is one change for the worse, on the step that explains the others.

Noticing:  a `monitor` of each step raises `alarms`, `triage` relates them, and `detector` makes incidents of them.
Keeping:   `model` and `repository`. `operations` is what people do to them, and `false_alarms` what that silences.
Telling:   `render`, `notify` and `gauges`.
Running:   `service` and `detection` inside `serve`, and `replay` inside `analyze`.
"""
