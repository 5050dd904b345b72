{{- range $name := list "intake" "walker" "embedder" "forecaster" }}
{{- $role := index $.Values $name }}
{{- $sharded := ne $name "intake" }}
{{- $replicas := int (dig (ternary "shards" "replicas" $sharded) 1 $role) }}
{{- if and $sharded (lt $replicas 1) }}
{{- fail (printf "%s.shards must be at least 1" $name) }}
{{- else if and (not $sharded) (gt $replicas 1) }}
{{- fail "a graph has one intake: a second would fence the first" }}
{{- end }}
{{- $settings := dict "device" (ternary "cuda" "cpu" (default false $role.gpu)) }}
{{- $settings = mergeOverwrite $settings (deepCopy $.Values.settings) $role.settings }}
{{- range $flag, $_ := $.Values.secretFiles }}
{{- $_ := set $settings $flag (printf "/secrets/%s" $flag) }}
{{- end }}
{{- $on_volume := not (hasPrefix "s3://" (default "" $settings.state)) }}
{{- $resources := deepCopy $role.resources }}
{{- $env := list }}
{{- if $role.gpu }}
{{- /* Where GKE mounts the driver. It has no container toolkit to tell the loader. */}}
{{- $env = list (dict "name" "LD_LIBRARY_PATH" "value" "/usr/local/nvidia/lib64") }}
{{- $gpu := dict "nvidia.com/gpu" 1 }}
{{- $resources = merge $resources (dict "requests" $gpu "limits" (deepCopy $gpu)) }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "horocast.name" $ }}-{{ $name }}
  labels: {{- include "horocast.labels" $ | nindent 4 }}
spec:
  serviceName: {{ include "horocast.name" $ }}
  replicas: {{ $replicas }}
  # Shards wait for each other's work, so all start together.
  podManagementPolicy: Parallel
  {{- if $on_volume }}
  # No shard needs a removed one's volume, and `forget` would not reach it.
  persistentVolumeClaimRetentionPolicy: { whenScaled: {{ ternary "Delete" "Retain" $sharded }} }
  {{- end }}
  selector:
    matchLabels:
      {{- include "horocast.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels:
        {{- include "horocast.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $name }}
    spec:
      automountServiceAccountToken: false
      # A Service named horocast would set HOROCAST_* variables, which are read as flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- with default $.Values.runtimeClassName $role.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $role.nodeSelector }}
      tolerations: {{ toJson $role.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: {{ $name }}
          {{- $tag := default $.Chart.AppVersion $.Values.image.tag }}
          image: "{{ $.Values.image.repository }}:{{ $tag }}{{ if $role.gpu }}-cuda{{ end }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - serve
            - --role={{ $name }}
            {{- if $sharded }}
            - --shard=$(ORDINAL)/{{ $replicas }}
            {{- end }}
            {{- include "horocast.flags" $settings | trim | nindent 12 }}
          env: {{- include "horocast.env" (concat $env (default list $.Values.env) (default list $role.env)) | trim | nindent 12 }}
          envFrom: {{ toJson (default list $.Values.envFrom) }}
          ports:
            - { name: http, containerPort: 8750 }
          # /healthz answers during a restore, however long, so this covers only the launch.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 10
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            {{- if $on_volume }}
            - { name: state, mountPath: /state }
            {{- end }}
            - { name: cache, mountPath: /cache }
            - { name: tmp, mountPath: /tmp }
            {{- if $.Values.secretFiles }}
            - { name: secrets, mountPath: /secrets, readOnly: true }
            {{- end }}
      volumes:
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with $.Values.secretFiles }}
        - name: secrets
          projected:
            defaultMode: 0440
            sources:
              {{- range $flag, $secret := . }}
              - secret:
                  name: {{ required "each of secretFiles needs a name" $secret.name | quote }}
                  items:
                    - key: {{ required "each of secretFiles needs a key" $secret.key | quote }}
                      path: {{ quote $flag }}
              {{- end }}
        {{- end }}
  {{- if $on_volume }}
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $role.storage }} }
  {{- end }}
{{- end }}
