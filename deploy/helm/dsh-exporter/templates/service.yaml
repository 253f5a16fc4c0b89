{{- if ne .Values.mode "sidecar" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "dsh-exporter.metadata" (list . "" dict) | nindent 2 }}
spec:
  {{- if eq .Values.mode "daemonset" }}
  # Each node has figures of its own, so there is nothing to balance.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "dsh-exporter.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 9465, targetPort: dsh-exporter }
{{- end }}
