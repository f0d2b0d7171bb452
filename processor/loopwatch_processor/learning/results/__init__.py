"""Evaluation results: read from files, stored, and summed up. The gate builds on these."""
