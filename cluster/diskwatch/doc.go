// Package diskwatch decides when publishers must be blocked for want of disk space.
//
// Every node measures its own disks, and reports to the leader. Since all voters store the same
// messages, one that is low blocks the whole cluster, and keeps the room that it needs to apply the
// acks which free it. One that is already full is past such help: it is passed over as long as a
// majority has room, and steps aside if it leads.
//
// The same reports carry each node's memory, as package memwatch judges it.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package diskwatch
