// Package relay keeps a client's session on the node that has its connection, and attaches it to one leader after another.
//
// A front end uses a [Session] as it would one of package session, and notices no election. The node's [Host]
// has a seat at the leader: in the same process if it leads, and else over one link that all its sessions share.
// A session notes what passes in a ledger. From that it gives the next leader a snapshot, and sends again what
// has had no answer.
//
// Invariants:
//   - Each publish and unit has a stamp, so the state stores it once, and never after a later one.
//   - A delivery stays in the ledger until its outcome is stored, and its tag stays valid at every leader.
//   - Nothing that an attachment says reaches the client once the snapshot for the next has been taken.
//   - No session waits for another: the link's readers never block, and each direction has a window for each session.
//   - A node that can have no peers keeps no ledger. Its sessions end with its term.
package relay
