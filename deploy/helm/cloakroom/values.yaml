# docs/kubernetes.md explains these.

# 1 or 3.
replicas: 3
# Allows going from 3 to 1. Set it only after `cloakroom cluster remove` of the other two.
membersRemoved: false

# Built from deploy/Dockerfile, and pushed to a registry of yours.
image:
  repository: cloakroom
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# The first administrator. It counts only at the first start.
adminUser: admin
# A Secret with the keys cluster-secret and admin-password. Without it, Helm makes one with random values.
existingSecret: ""
# A Secret of type kubernetes.io/tls. With it, clients must use TLS.
tlsSecret: ""

persistence:
  size: 20Gi
  # Empty for the cluster's default.
  storageClass: ""

service:
  type: ClusterIP
  port: 5672
  annotations: {}

serviceAccount:
  # For example, the role that grants a blob store.
  annotations: {}

# How long a pod that is told to stop waits for its consumers. Its grace period is 50 s more.
drainTimeoutSeconds: 10

# The broker fits itself to the memory limit.
resources:
  requests:
    cpu: 250m
    memory: 1Gi
  limits:
    memory: 1Gi

# "required" puts each node on a machine of its own. "preferred" is for a trial on fewer machines.
antiAffinity: required
nodeSelector: {}
tolerations: []
podAnnotations: {}

# More flags of `cloakroom serve`, such as --blob-store=s3://bucket, and what they need.
extraArgs: []
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
