"""HTTP: metrics, probes, and the page with its JSON API."""
