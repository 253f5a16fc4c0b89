{{/* What all modes share. Each ends with a list that the mode goes on with. */}}

{{- define "dsh-exporter.pod" -}}
metadata:
  labels:
    {{- merge (include "dsh-exporter.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (sha256sum .Values.config)) .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  automountServiceAccountToken: false
  # They would add DSH_EXPORTER_* variables.
  enableServiceLinks: false
  imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
  {{- pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" "terminationGracePeriodSeconds" | toYaml | nindent 2 }}
  volumes:
    - name: config
      configMap:
        name: {{ include "dsh-exporter.name" . }}
    {{- range .Values.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{/* Takes a dict of root, args, instance (of what it pushes) and capabilities. */}}
{{- define "dsh-exporter.container" -}}
{{- $values := .root.Values -}}
{{- $repository := required "set image.repository to where you pushed the image" $values.image.repository -}}
- name: dsh-exporter
  image: {{ printf "%s:%s" $repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  args:
    - serve
    - --config=/config/config.toml
    {{- with $values.remoteWriteUrl }}
    - {{ printf "--remote-write.url=%s" . | quote }}
    {{- end }}
    {{- range concat .args $values.args }}
    - {{ quote . }}
    {{- end }}
  env:
    - name: NODE_NAME
      valueFrom:
        fieldRef: { fieldPath: spec.nodeName }
    - name: POD_NAME
      valueFrom:
        fieldRef: { fieldPath: metadata.name }
    - name: DSH_EXPORTER_PUSH_INSTANCE
      value: {{ quote .instance }}
    {{- range $values.env }}
    - {{ toJson . }}
    {{- end }}
  envFrom: {{ toJson $values.envFrom }}
  ports:
    - { name: dsh-exporter, containerPort: 9465 }
  startupProbe:
    httpGet: { path: /-/healthy, port: dsh-exporter }
    periodSeconds: 1
    failureThreshold: 300
  livenessProbe:
    httpGet: { path: /-/healthy, port: dsh-exporter }
    timeoutSeconds: 5
  resources: {{ toJson $values.resources }}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    seccompProfile: { type: RuntimeDefault }
    capabilities:
      drop: [ALL]
      add: {{ toJson .capabilities }}
  volumeMounts:
    - { name: state, mountPath: /state }
    - { name: config, mountPath: /config, readOnly: true }
    {{- range $values.volumeMounts }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{- define "dsh-exporter.readinessProbe" -}}
readinessProbe:
  httpGet: { path: /-/ready, port: dsh-exporter }
  timeoutSeconds: 5
{{- end }}
