# Every role, for Prometheus. Its name becomes the `job` label.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "horocast.name" . }}
  labels:
    {{- include "horocast.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "horocast.labels" . | nindent 4 }}
  ports:
    - { name: http, port: 8750, targetPort: http }
---
# The page and its API, which need a token.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "horocast.name" . }}-page
  labels: {{- include "horocast.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "horocast.labels" . | nindent 4 }}
    app.kubernetes.io/component: forecaster
    apps.kubernetes.io/pod-index: "0"
  ports:
    - { name: http, port: 8750, targetPort: http }
