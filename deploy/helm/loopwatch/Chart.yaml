apiVersion: v2
name: loopwatch
description: Finds broken feedback loops in LLM agents, from OpenTelemetry spans.
type: application
version: 0.2.0
appVersion: 0.2.0
