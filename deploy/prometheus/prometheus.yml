global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files: [alerts.yml]

scrape_configs:
  # One job is one graph. The alerts look for "horocast" in its name.
  - job_name: horocast
    static_configs:
      - targets:
          - intake:8750
          - walker-0:8750
          - walker-1:8750
          - embedder:8750
          - forecaster:8750
