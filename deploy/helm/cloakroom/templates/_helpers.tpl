{{/* A StatefulSet's name must leave room for a hash in a label of 63 characters. */}}
{{- define "cloakroom.name" -}}
{{- $name := ternary .Release.Name (printf "%s-cloakroom" .Release.Name) (contains "cloakroom" .Release.Name) -}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,51}$" $name) -}}
{{- fail (printf "%q cannot name a StatefulSet and a Service: choose a release name of up to 42 letters, digits and hyphens, with a letter first" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "cloakroom.selector" -}}
app.kubernetes.io/name: cloakroom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cloakroom.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "cloakroom.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "cloakroom.secret" -}}
{{ .Values.existingSecret | default (include "cloakroom.name" .) }}
{{- end }}

{{/* What follows a pod's name in its address. It resolves under any cluster domain. */}}
{{- define "cloakroom.peerSuffix" -}}
.{{ include "cloakroom.name" . }}-peers.{{ .Release.Namespace }}.svc:5672
{{- end }}

{{- define "cloakroom.peers" -}}
{{- range $i := until (int .Values.replicas) -}}
{{ if $i }},{{ end }}{{ include "cloakroom.name" $ }}-{{ $i }}{{ include "cloakroom.peerSuffix" $ }}
{{- end -}}
{{- end }}

{{- define "cloakroom.scheme" -}}
{{ if .Values.tlsSecret }}HTTPS{{ else }}HTTP{{ end }}
{{- end }}
