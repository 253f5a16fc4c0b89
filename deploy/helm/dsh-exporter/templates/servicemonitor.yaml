{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "dsh-exporter.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "dsh-exporter.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      # Each request's samples carry its own time.
      honorTimestamps: true
      # The counters outlive a pod, so their series must not be named after it or its address.
      relabelings:
        - action: replace
          targetLabel: instance
          {{- if eq .Values.mode "daemonset" }}
          sourceLabels: [__meta_kubernetes_pod_node_name]
          {{- else }}
          replacement: {{ include "dsh-exporter.gatewayInstance" . | quote }}
          {{- end }}
        - action: labeldrop
          regex: pod
{{- end }}
