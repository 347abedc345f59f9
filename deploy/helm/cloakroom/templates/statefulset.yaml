{{- $name := include "cloakroom.name" . }}
{{- $running := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- if and $running (gt (int $running.spec.replicas) (int .Values.replicas)) (not .Values.membersRemoved) }}
{{- fail "fewer replicas would leave the cluster without a majority: run `cloakroom cluster remove` for each node that is to go, and then set membersRemoved=true" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  {{- include "cloakroom.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  # The default starts a pod only once the one before is ready, and no node is ready without the others.
  # Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "cloakroom.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cloakroom.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service named cloakroom would otherwise set variables such as CLOAKROOM_PORT.
      enableServiceLinks: false
      # A stop first waits for consumers, for up to the drain timeout.
      terminationGracePeriodSeconds: {{ add .Values.drainTimeoutSeconds 50 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "cloakroom.selector" . | nindent 18 }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels: {{- include "cloakroom.selector" $ | nindent 20 }}
            {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: cloakroom
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:5672
            - --data=/data
            - --log-format=json
            - --drain-timeout={{ int .Values.drainTimeoutSeconds }}s
            - --advertise=$(POD_NAME){{ include "cloakroom.peerSuffix" . }}
            # With every member listed, an empty node founds the cluster if there is none, and else joins it.
            - --peers={{ include "cloakroom.peers" . }}
            - --cluster-secret-file=/etc/cloakroom/secret/cluster-secret
            - {{ printf "--admin-user=%s" .Values.adminUser | quote }}
            - --admin-password-file=/etc/cloakroom/secret/admin-password
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/cloakroom/tls/tls.crt
            - --tls-key=/etc/cloakroom/tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: broker
              containerPort: 5672
          # A start checks the state file and the blob store before it answers.
          startupProbe:
            httpGet: { path: /healthz, port: broker, scheme: {{ include "cloakroom.scheme" . }} }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: broker, scheme: {{ include "cloakroom.scheme" . }} }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Updates and the disruption budget go by this. Three failures outlast an election.
          readinessProbe:
            httpGet: { path: /readyz/caught-up, port: broker, scheme: {{ include "cloakroom.scheme" . }} }
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 3
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secret, mountPath: /etc/cloakroom/secret, readOnly: true }
            {{- if .Values.tlsSecret }}
            - { name: tls, mountPath: /etc/cloakroom/tls, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: secret
          secret:
            secretName: {{ include "cloakroom.secret" . | quote }}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
