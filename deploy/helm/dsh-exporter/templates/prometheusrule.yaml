{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "dsh-exporter.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "dashboards/alerts.yml" | required "the chart's link to dashboards/ is broken" | nindent 2 }}
{{- end }}
