// Package jsonform decodes JSON that people and RabbitMQ's tools write, into structs.
//
// An error names the place, such as queues[3].durable, and the accepted form. A key that comes twice
// is refused or reported, since either could be meant. Null reads as absent. As in RabbitMQ, a boolean or
// a number may come as a string.
package jsonform
