"""The OpenAI Agents SDK: runs, handoffs, tools, guardrails and sessions.

Its public hooks see neither a tool's exception nor a guardrail's verdict, so these are private ones.
"""
