"""From OTLP batches to verdicts: dialects read each span, and chains judge each trace."""
