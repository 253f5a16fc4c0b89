{{- if eq .Values.mode "sidecar" }}
{{- if not (or .Values.remoteWriteUrl .Values.envFrom (regexMatch "(?i)otlp.(metrics.)?endpoint|remote.write.url" (toJson (list .Values.env .Values.args)))) }}
  {{- fail "a sidecar must push, since nobody scrapes a pod that has ended: set remoteWriteUrl, or OTEL_EXPORTER_OTLP_ENDPOINT in env" }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
  {{- fail "a sidecar pushes, and scraping it too would double every sum: turn serviceMonitor off" }}
{{- end }}
{{- $agent := deepCopy .Values.sidecar.agent }}
{{- $_ := required "set sidecar.agent.image" $agent.image }}
{{- $_ = set $agent "name" "agent" }}
{{- $_ = set $agent "env" (append ($agent.env | default list) (dict "name" "DSH_HOME" "value" "/dsh")) }}
{{- $_ = set $agent "volumeMounts" (append ($agent.volumeMounts | default list) (dict "name" "dsh-home" "mountPath" "/dsh")) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "dsh-exporter.metadata" (list . "" dict) | nindent 2 }}
spec:
  backoffLimit: {{ .Values.sidecar.backoffLimit }}
  template:
    {{- include "dsh-exporter.pod" . | nindent 4 }}
        - { name: state, emptyDir: {} }
        - { name: dsh-home, emptyDir: {} }
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ int .Values.sidecar.user }}
        runAsGroup: {{ int .Values.sidecar.user }}
        seccompProfile: { type: RuntimeDefault }
      # As a native sidecar it starts before the agent, and gets SIGTERM after the agent has ended.
      initContainers:
        {{- include "dsh-exporter.container" (dict "root" . "args" (list "--store=/dsh/sessions") "instance" "$(POD_NAME)" "capabilities" list) | nindent 8 }}
            - { name: dsh-home, mountPath: /dsh, readOnly: true }
          restartPolicy: Always
      containers:
        - {{ toYaml $agent | indent 10 | trim }}
{{- end }}
