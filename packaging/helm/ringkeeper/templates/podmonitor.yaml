{{- $wanted := toString .Values.podMonitor.enabled }}
{{- if or (eq $wanted "true") (and (eq $wanted "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "ringkeeper.name" . }}
  labels:
    {{- include "ringkeeper.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "ringkeeper.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: metrics, path: /metrics, interval: {{ .Values.podMonitor.interval }} }
{{- end }}
