"""Incidents: each is one change for the worse, on the step that explains the others.

Noticing:  `samples` makes samples of judged runs, `detector` tests them, and `triage` makes incidents of its alarms.
Keeping:   `model` and `repository`. `operations` is what people do to them, and `false_alarms` what that silences.
Telling:   `render` and `notify`. `service` runs it all inside `serve`, and `replay` inside `analyze`.
"""
