apiVersion: v1
kind: Service
metadata:
  name: {{ include "cloakroom.name" . }}
  {{- include "cloakroom.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "cloakroom.selector" . | nindent 4 }}
  ports:
    # One port has AMQP and HTTP, so a service mesh must treat it as plain TCP.
    - name: tcp-broker
      port: {{ .Values.service.port }}
      targetPort: broker
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cloakroom.name" . }}-peers
  {{- include "cloakroom.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # No node is ready before it has found the others.
  publishNotReadyAddresses: true
  selector: {{- include "cloakroom.selector" . | nindent 4 }}
  ports:
    - name: tcp-broker
      port: 5672
      targetPort: broker
