package cluster

import "net"

// Admit serves a connection from within the process as if the port had accepted it. It closes conn if
// the node has stopped, or if done is closed first.
func (n *Node) Admit(done <-chan struct{}, conn net.Conn) { n.port.Local.OfferUntil(done, conn) }
