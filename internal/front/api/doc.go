// Package api is the HTTP front end: RabbitMQ's management routes, and those for blobs, journals,
// browsing, health and metrics.
//
// A handler reads a request, calls the engine, and writes what it answers. The engine makes every
// decision about access. Nothing here runs with the engine's lock held, and no body is held whole
// unless its size is bounded.
package api
