apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ringkeeper.name" . }}
  labels: {{- include "ringkeeper.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "ringkeeper.selector" . | nindent 6 }}
