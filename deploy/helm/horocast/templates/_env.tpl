{{/* A container's variables: our own, and the given list. Of two with one name, the later wins. */}}
{{- define "horocast.env" -}}
{{- $ordinal := dict "fieldRef" (dict "fieldPath" "metadata.labels['apps.kubernetes.io/pod-index']") }}
{{- /* By default it would take every core of the node. */}}
{{- $threads := dict "resourceFieldRef" (dict "resource" "requests.cpu") }}
{{- $own := list (dict "name" "ORDINAL" "valueFrom" $ordinal) (dict "name" "HOROCAST_THREADS" "valueFrom" $threads) }}
{{- $names := list }}
{{- $variables := dict }}
{{- range concat $own . }}
{{- $names = append $names (required "each of env needs a name" .name) }}
{{- $variable := deepCopy . }}
{{- /* Kubernetes takes only text, and YAML would read 1 or true as something else. */}}
{{- if and (hasKey . "value") (not (kindIs "string" .value)) }}
{{- $_ := set $variable "value" (toJson .value) }}
{{- end }}
{{- $_ := set $variables .name $variable }}
{{- end }}
{{- range uniq $names }}
- {{ toJson (get $variables .) }}
{{- end }}
{{- end }}
