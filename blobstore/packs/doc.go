// Package packs looks after a pack's life: writing, replicating, reading, repacking and sweeping.
//
// Invariants:
//   - A place is handed out only when its pack is durable: on this node and a majority of the
//     voters, or in the shared store.
//   - No byte of a body leaves before the checksum of its block has been verified, against its own claim.
//   - A new pack replaces no object. Only a damaged copy is replaced, by a sound one of the same pack.
//   - A pack is deleted only when checkpointed state has retired it, and nothing pins it, here or on
//     the leader. Objects of other clusters are never touched.
//   - Memory is bounded whatever clients declare, send or withhold, and however slow a peer is.
//
// The times in this package bound I/O, so they run on the system's clock and not on the broker's.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package packs
