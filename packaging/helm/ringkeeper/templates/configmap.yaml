{{- $name := include "ringkeeper.name" . }}
{{- $ordinals := until (int .Values.replicas) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "ringkeeper.labels" . | nindent 4 }}
data:
  # Each pod reads the file that bears its name.
  {{- range $ordinals }}
  {{ $name }}-{{ . }}.toml: |
    id = {{ add1 . }}
    {{- include "ringkeeper.settings" $ | nindent 4 }}
    {{- range $ordinals }}
    {{- $host := printf "%s-%d.%s-headless.%s.svc.%s" $name . $name $.Release.Namespace $.Values.clusterDomain }}

    [[members]]
    id = {{ add1 . }}
    peer = "{{ $host }}:2888"
    client = "{{ $host }}:2181"
    {{- end }}
  {{- end }}
  {{- if .Values.leaderService.enabled }}
  label-leader.sh: | {{- .Files.Get "files/label-leader.sh" | nindent 4 }}
  {{- end }}
