apiVersion: v2
name: loopwatch
description: Finds broken feedback loops in LLM agents, from OpenTelemetry spans.
type: application
version: 0.1.0
appVersion: 0.1.0
