{{- $name := include "ringkeeper.name" . }}
{{- define "ringkeeper.servicePorts" -}}
- { name: client, port: 2181, targetPort: client }
- { name: admin, port: 8080, targetPort: admin }
{{- end }}
# A stable name for each pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-headless
  labels: {{- include "ringkeeper.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # No node is ready until it has found the others by these names.
  publishNotReadyAddresses: true
  selector: {{- include "ringkeeper.selector" . | nindent 4 }}
  ports:
    {{- include "ringkeeper.servicePorts" . | nindent 4 }}
    - { name: peer, port: 2888, targetPort: peer }
---
# Every node that serves.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "ringkeeper.labels" . | nindent 4 }}
spec:
  selector: {{- include "ringkeeper.selector" . | nindent 4 }}
  ports: {{- include "ringkeeper.servicePorts" . | nindent 4 }}
{{- if .Values.leaderService.enabled }}
---
# The node that leads.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-leader
  labels: {{- include "ringkeeper.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "ringkeeper.selector" . | nindent 4 }}
    ringkeeper/leader: "true"
  ports: {{- include "ringkeeper.servicePorts" . | nindent 4 }}
{{- end }}
