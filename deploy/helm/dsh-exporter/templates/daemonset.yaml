{{- if eq .Values.mode "daemonset" }}
{{- $args := list }}
{{- $folders := list }}
{{- range .Values.daemonset.stores }}
  {{- $args = append $args (printf "--store=%s" .) }}
  {{- $folders = append $folders (regexReplaceAll `/[^/]*[*?\[].*` . "" | clean) | uniq }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "dsh-exporter.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "dsh-exporter.selector" . | nindent 6 }}
  template:
    {{- include "dsh-exporter.pod" . | nindent 4 }}
        - name: state
          hostPath:
            path: {{ printf "%s/%s/%s" .Values.daemonset.stateRoot .Release.Namespace .Release.Name | quote }}
            type: DirectoryOrCreate
        {{- range $index, $folder := $folders }}
        - name: store-{{ $index }}
          hostPath: { path: {{ quote $folder }}, type: Directory }
        {{- end }}
      # Kubernetes gives an added capability to root alone, and logs of any user are 0600.
      securityContext: { runAsUser: 0, runAsGroup: 0 }
      containers:
        {{- include "dsh-exporter.container" (dict "root" . "args" $args "instance" "$(NODE_NAME)" "capabilities" (list "DAC_READ_SEARCH")) | nindent 8 }}
            {{- range $index, $folder := $folders }}
            - name: store-{{ $index }}
              mountPath: {{ quote $folder }}
              readOnly: true
              mountPropagation: HostToContainer
            {{- end }}
          {{- include "dsh-exporter.readinessProbe" . | nindent 10 }}
{{- end }}
