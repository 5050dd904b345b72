{{- define "horocast.watched" -}}
{{- $root := first . -}}
name: {{ include "horocast.name" $root }}
labels: {{- merge (include "horocast.labels" $root | fromYaml) (last .) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "horocast.watched" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "horocast.labels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "horocast.watched" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "horocast.watched" (list . .Values.dashboard.labels) | nindent 2 }}
data:
  horocast.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
