# The same seeded sequences of AMQP methods against Cloakroom and the real RabbitMQ.
prepare() {
  need_conda rabbitmq-server=4.2.5
  # The package's own script, which finds its libraries from where it lies.
  PATH=$tools/rabbitmq-server-4.2.5/lib/rabbitmq/sbin:$PATH
}

check() { go test -tags rabbitmq -parallel 8 ./integration/differential/; }
