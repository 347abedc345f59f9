# Every value away from its default.
replicas: 1
image: { repository: registry.example/cloakroom, tag: "1.0", pullPolicy: Always, pullSecrets: [{ name: registry }] }
adminUser: "ann: #1"
existingSecret: mine
tlsSecret: certificate
persistence: { size: 1Ti, storageClass: fast }
service: { type: LoadBalancer, port: 5671, annotations: { a: b } }
serviceAccount: { annotations: { a: b } }
resources: { limits: { memory: 4Gi } }
antiAffinity: preferred
nodeSelector: { a: b }
tolerations: [{ key: a, operator: Exists }]
podAnnotations: { a: b }
extraArgs: ["--blob-store=s3://blobs/prod?region=eu-west-1"]
env: [{ name: A, value: b }]
envFrom: [{ secretRef: { name: store } }]
extraVolumes: [{ name: more, configMap: { name: more } }]
extraVolumeMounts: [{ name: more, mountPath: /more }]
