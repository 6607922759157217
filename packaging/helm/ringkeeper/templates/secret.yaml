{{- if not .Values.existingSecret }}
{{- $name := include "ringkeeper.name" . }}
{{- /* An upgrade finds the values that the first installation drew. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "ringkeeper.labels" . | nindent 4 }}
  annotations:
    # Like the volumes, it outlives the release.
    helm.sh/resource-policy: keep
type: Opaque
data:
  {{- range $key, $prefix := dict "admin-token" "" "peer-secret" "" "super-login" "admin:" }}
  {{ $key }}: {{ get $kept $key | default (print $prefix (randAlphaNum 40) | b64enc) | quote }}
  {{- end }}
{{- end }}
