{{- /* A budget for a lone node could only allow everything, or block every drain of its machine. */}}
{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "cloakroom.name" . }}
  {{- include "cloakroom.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "cloakroom.selector" . | nindent 6 }}
{{- end }}
