"""Importers of what tracing tools export. Each of their records is a span already, in other words."""
