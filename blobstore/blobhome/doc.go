// Package blobhome binds a cluster to the one store that holds its packs, and to their keys.
//
// The binding is a record, kept in three places: in each data directory, so that a node with the wrong
// flags stops before it starts; in the replicated state, so that the nodes agree; and, as a marker, in
// a shared store, so that the store is known by its contents and not by the spelling of its URL.
//
// A copy of a data directory has the same record. What tells two copies apart is the stamps that a
// leader commits to its log and then writes to the shared store: see [Stamper].
//
// Invariants:
//   - A leader writes or deletes a pack in a shared store only if its log knows the latest stamp there.
//   - No pack is written until the data directory's record says where, and with which key.
//   - Only Move changes the store or drops a key, and each move raises the record's generation.
//   - Move deletes a pack only when its copy is durable and the record names the new store.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package blobhome
