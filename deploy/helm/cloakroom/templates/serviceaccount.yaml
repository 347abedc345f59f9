apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "cloakroom.name" . }}
  {{- include "cloakroom.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
