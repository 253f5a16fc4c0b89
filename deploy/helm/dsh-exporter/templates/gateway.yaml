{{- if eq .Values.mode "gateway" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "dsh-exporter.metadata" (list . "" dict) | nindent 2 }}
spec:
  # All events of a session must reach the same state. For more gateways, install more releases.
  replicas: 1
  serviceName: {{ include "dsh-exporter.name" . }}
  selector:
    matchLabels:
      {{- include "dsh-exporter.selector" . | nindent 6 }}
  template:
    {{- include "dsh-exporter.pod" . | nindent 4 }}
        - name: token
          secret:
            secretName: {{ required "set gateway.tokenSecret to the Secret with the plugins' token" .Values.gateway.tokenSecret | quote }}
            items: [{ key: {{ quote .Values.gateway.tokenKey }}, path: token }]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      containers:
        {{- include "dsh-exporter.container" (dict "root" . "args" (list "--ingest.token-file=/ingest/token") "instance" (include "dsh-exporter.gatewayInstance" .) "capabilities" list) | nindent 8 }}
            - { name: token, mountPath: /ingest, readOnly: true }
          {{- include "dsh-exporter.readinessProbe" . | nindent 10 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.gateway.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.gateway.storage }} }
{{- end }}
