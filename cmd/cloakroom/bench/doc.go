// Package bench is a load generator. Its own [Driver] is the Go client, which works against any
// AMQP 0-9-1 broker; integration/compare adds drivers for other clients.
//
// Every message is persistent, confirmed, consumed, checked and acknowledged. A run that loses, doubles
// or damages one is an error and gives no figure. A run uses queues of its own, and removes them.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package bench
