apiVersion: v2
name: horocast
description: Fresh hyperbolic embeddings and link forecasts for a Kafka topic of events
type: application
version: 0.1.0
appVersion: 0.1.0
# The label that gives a pod its ordinal came with 1.28.
kubeVersion: ">=1.28.0-0"
