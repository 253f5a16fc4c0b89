{{/* Short enough for the suffixes that a StatefulSet's pods and the dashboards add. */}}
{{- define "dsh-exporter.name" -}}
{{- $name := ternary .Release.Name (printf "%s-dsh-exporter" .Release.Name) (contains "dsh-exporter" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "dsh-exporter.selector" -}}
app.kubernetes.io/name: dsh-exporter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ nameSuffix extraLabels). */}}
{{- define "dsh-exporter.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "dsh-exporter.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "dsh-exporter.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- range $key, $value := index . 2 }}
  {{ $key | quote }}: {{ $value | quote }}
  {{- end }}
{{- end }}

{{- define "dsh-exporter.gatewayInstance" -}}
{{ .Release.Namespace }}/{{ include "dsh-exporter.name" . }}
{{- end }}
