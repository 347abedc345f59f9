// Package kubernetes tests the Helm chart against a real etcd, kube-apiserver and kube-controller-manager.
// The test stands in for the kubelet, and runs each pod as a process. Run it with `.ci/run kubernetes`.
package kubernetes
