// Package differential sends the same seeded sequences of AMQP methods to Cloakroom and to a real
// RabbitMQ, and compares what they answer. A difference fails the test unless it is a row of
// docs/rabbitmq.md.
//
// It needs rabbitmq-server on the PATH, and the build tag rabbitmq. `.ci/run rabbitmq` sees to both.
//
//	go test -tags rabbitmq ./integration/differential -seeds 2000
//	go test -tags rabbitmq ./integration/differential -first 17 -seeds 1 -v
package differential
