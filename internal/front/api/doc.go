// Package api is the HTTP front end: RabbitMQ's management routes, and those for blobs, journals,
// browsing, health and metrics.
//
// A handler reads a request, calls package admin, and writes what it answers. That makes every
// decision about access. Nothing here runs with the leader's lock held, and no body is held whole
// unless its size is bounded.
package api
