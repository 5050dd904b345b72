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
  # With an s3:// address here, no pod has a volume. Without one, each has its own.
  # state: s3://bucket/horocast

# Variables for every role, as in a pod's spec: the AWS_ ones for S3, for instance.
env: []
#  - { name: AWS_REGION, value: eu-west-1 }
envFrom: []
#  - secretRef: { name: s3-credentials }

# A service account that you have made, where the cloud gives it access to the bucket.
serviceAccountName: ""
runtimeClassName: ""

# Keys of Secrets that you have made. Each is mounted as a file, and the flag is given its path.
secretFiles: {}
#  sasl-password-file: { name: kafka-user, key: password }
#  ssl-cafile: { name: kafka-ca, key: ca.crt }
#  http-token-file: { name: horocast-page, key: token }

# A role's `settings`, `env` and `runtimeClassName` override those above. --threads follows its
# request for CPU. To reshard, change `shards` and upgrade.
intake:
  replicas: 1 # or 0, to leave new events in Kafka
  storage: 10Gi
  settings: {}
  env: []
  runtimeClassName: ""
  resources:
    requests: { cpu: 1, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

walker:
  shards: 1
  storage: 20Gi
  settings: {}
  env: []
  runtimeClassName: ""
  resources:
    requests: { cpu: 1, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

embedder:
  shards: 1
  gpu: false
  storage: 10Gi
  settings: {}
  env: []
  runtimeClassName: ""
  resources:
    requests: { cpu: 2, memory: 2Gi }
  nodeSelector: {}
  tolerations: []

forecaster:
  shards: 1
  gpu: false
  storage: 20Gi
  settings: {}
  env: []
  runtimeClassName: ""
  resources:
    # A history at the default history-size takes 4 GB, and twice that during a checkpoint.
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
