"""Fresh hyperbolic embeddings and link forecasts for a stream of events."""
