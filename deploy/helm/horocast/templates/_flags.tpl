{{/* A map of settings as a list of flags. */}}
{{- define "horocast.flags" -}}
{{- range $name, $given := . }}
{{- if regexMatch "(password|token)$" $name }}
{{- fail (printf "%s would show in the pod's spec: put %s-file in secretFiles" $name $name) }}
{{- end }}
{{- range $value := ternary $given (list $given) (kindIs "slice" $given) }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- {{ printf "--%s" $name | quote }}
{{- end }}
{{- else if kindIs "string" $value }}
{{- /* Kubernetes would expand $(NAME), and reads $$ as one $. */}}
- {{ printf "--%s=%s" $name (replace "$" "$$" $value) | quote }}
{{- else if not (kindIs "invalid" $value) }}
{{- /* Printed plainly, 5000000 would be 5e+06. */}}
- {{ printf "--%s=%s" $name (toJson $value) | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
