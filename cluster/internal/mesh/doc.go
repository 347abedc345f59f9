// Package mesh opens and accepts authenticated streams between the nodes of a cluster.
//
// A stream is one TCP connection: the peer prefix, mutual TLS with a key derived from the cluster
// secret, then a greeting that names the caller, the node it wants and a service.
//
// Invariants:
//   - A node without the secret gets no stream, and a node with no secret accepts none.
//   - While the secret is replaced, a node may have two. Nodes that share either get streams, whichever calls.
//   - A stream to a node id reaches that node or fails. A wiped node at the old address has a new
//     id, so it is never counted as the member that it replaces.
//   - Nodes of two clusters never share a stream.
//   - A caller gets no stream while another node with its id answers at the address known for that id.
//   - No stream is shared with a node of the first release, or with one whose build is below the other's state.
package mesh
