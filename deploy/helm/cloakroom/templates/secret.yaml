{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "cloakroom.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cloakroom.name" . }}
  {{- include "cloakroom.metadata" . | nindent 2 }}
  annotations:
    # The volumes outlast the release, and their administrator has this password.
    helm.sh/resource-policy: keep
# A tool that renders the chart without the cluster draws new values each time. Applying them would
# split the nodes at their next restart, so it is refused. Such a tool needs existingSecret.
immutable: true
data:
  cluster-secret: {{ get $kept "cluster-secret" | default (randAlphaNum 48 | b64enc) | quote }}
  admin-password: {{ get $kept "admin-password" | default (randAlphaNum 24 | b64enc) | quote }}
{{- end }}
