apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dsh-exporter.metadata" (list . "" dict) | nindent 2 }}
data:
  config.toml: {{ toJson .Values.config }}
