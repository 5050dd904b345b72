{{/* It always holds "horocast", by which the alerts know the scrape job. */}}
{{- define "horocast.name" -}}
{{- if contains "horocast" (trunc 40 .Release.Name) -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- else -}}
{{ .Release.Name | trunc 31 | trimSuffix "-" }}-horocast
{{- end -}}
{{- end }}

{{- define "horocast.labels" -}}
app.kubernetes.io/name: horocast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
