"""HTTP: metrics, probes, and the page with its JSON API."""

DEFAULT_ADDRESS = "127.0.0.1:8750"
