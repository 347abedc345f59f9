apiVersion: v2
name: cloakroom
description: A message broker for AMQP 0-9-1, as one node or a cluster of three
type: application
version: 0.1.0
kubeVersion: ">=1.21.0-0"
