# Build deploy/Dockerfile, and push it where your cluster can pull it.
image:
  repository: horocast
  # The chart's appVersion when empty. A role with GPUs adds "-cuda".
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Flags of `horocast serve` for every role, without their dashes. A list repeats its flag.
settings:
  broker: kafka:9092
  interval: 1h
  log-format: json

# Keys of Secrets that you have made. Each is mounted as a file, and the flag is given its path.
secretFiles: {}
#  sasl-password-file: { name: kafka-user, key: password }
#  ssl-cafile: { name: kafka-ca, key: ca.crt }
#  http-token-file: { name: horocast-page, key: token }

# A role's `settings` override those above. --threads follows its request for CPU.
# `paused` keeps its pods and volumes up without Horocast, to copy state between them.
intake:
  replicas: 1 # or 0, to drain the other roles
  storage: 10Gi
  settings: {}
  resources:
    requests: { cpu: 1, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

# docs/deployment.md says how to change a number of shards.
walker:
  shards: 1
  paused: false
  storage: 20Gi
  settings: {}
  resources:
    requests: { cpu: 1, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

embedder:
  shards: 1
  paused: false
  gpu: false
  storage: 10Gi
  settings: {}
  resources:
    requests: { cpu: 2, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

forecaster:
  gpu: false
  storage: 20Gi
  settings: {}
  resources:
    requests: { cpu: 2, memory: 4Gi }
  nodeSelector: {}
  tolerations: []

# The cluster's default when empty.
storageClass: ""

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }
