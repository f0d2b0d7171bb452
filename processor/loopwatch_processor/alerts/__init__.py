"""The Prometheus rules, made from a thresholds file, and the runbook of each alert.

`incident_alerts` tell of what the processor found to be worse than usual. The other `*_alerts` hold a figure to a fixed
limit. `groups` puts them in order, and `rule_files` writes them.
"""
