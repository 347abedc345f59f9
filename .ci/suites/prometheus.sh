# The alert rules, the dashboard and RabbitMQ's series against a real Prometheus.
prepare() { need_conda prometheus=2.34.0; }

check() { go test -tags prometheus ./integration/monitoring; }
