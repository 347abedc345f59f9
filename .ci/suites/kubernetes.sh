# The Helm chart against a real API server and its controllers, with each pod as a process.
prepare() {
  need_conda kubernetes-helm=4.2.0
  need_conda kubernetes-server=1.34.3
  need_conda etcd=3.4.16
}

check() {
  helm lint --strict --quiet deploy/helm/cloakroom
  helm lint --strict --quiet deploy/helm/cloakroom --set replicas=1
  go test -tags kubernetes -count=1 ./integration/kubernetes/
}
