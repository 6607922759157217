{{- /* Short enough for a StatefulSet's revision label. */ -}}
{{- define "ringkeeper.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "ringkeeper.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "ringkeeper.labels" -}}
{{ include "ringkeeper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "ringkeeper.secretName" -}}
{{- .Values.existingSecret | default (include "ringkeeper.name" .) -}}
{{- end -}}

{{- /* What the server and the sidecar have in common. */ -}}
{{- define "ringkeeper.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{- /* The part of the config that is the same on every node, whatever their number. */ -}}
{{- define "ringkeeper.settings" -}}
{{- $host := .Values.listenHost -}}
{{- $listen := dict "client" (print $host ":2181") "peer" (print $host ":2888") "admin" (print $host ":8080") "metrics" (print $host ":7000") -}}
{{- $tables := dict "listen" $listen -}}
{{- $_ := set $tables "cluster" (dict "secret_file" "/run/secrets/ringkeeper/peer-secret") -}}
{{- $_ := set $tables "admin" (dict "token_file" "/run/secrets/ringkeeper/admin-token") -}}
{{- $_ := set $tables "auth" (dict "super_login_file" "/run/secrets/ringkeeper/super-login") -}}
data_dir = "/var/lib/ringkeeper/data"
log_dir = "/var/lib/ringkeeper/log"
{{- range $table, $keys := mergeOverwrite $tables (deepCopy .Values.config) }}

[{{ $table }}]
{{- range $key, $value := $keys }}
{{ $key }} = {{ include "ringkeeper.toml" (list $value) }}
{{- end }}
{{- end }}
{{- end -}}

{{- /* The one value of a list, as TOML. Helm's own toToml writes whole numbers as floats. */ -}}
{{- define "ringkeeper.toml" -}}
{{- $value := first . -}}
{{- $parts := list -}}
{{- if kindIs "map" $value -}}
  {{- range $key, $item := $value -}}
    {{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "ringkeeper.toml" (list $item))) -}}
  {{- end -}}
  { {{ join ", " $parts }} }
{{- else if kindIs "slice" $value -}}
  {{- range $value -}}
    {{- $parts = append $parts (include "ringkeeper.toml" (list .)) -}}
  {{- end -}}
  [{{ join ", " $parts }}]
{{- else -}}
  {{- toJson $value -}}
{{- end -}}
{{- end -}}
