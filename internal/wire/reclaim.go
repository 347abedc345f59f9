package wire

// A Place names the message of the delivery that follows it, in terms that every node knows. A broker
// sends it only to a client that has the capability Reclaims.
type Place struct {
	Queue, Seq, Attempts uint64
	Priority             uint8
}

func (m *Place) walk(c *codec) ID {
	c.longlong(&m.Queue)
	c.longlong(&m.Seq)
	c.longlong(&m.Attempts)
	c.octet(&m.Priority)
	return IDPlace
}

// Parse reads a payload whose id is IDPlace, without allocating.
func (m *Place) Parse(payload []byte) error {
	c := parser(payload)
	return c.parsed(m.walk(&c))
}

// Append appends m as a whole frame, without allocating.
func (m *Place) Append(dst []byte, channel uint16) []byte {
	c := appender(dst, channel)
	return c.appended(len(dst), m.walk(&c))
}

// Reclaim asks that the channel's next consumer be given a message which the client held on a node that is
// gone. It is answered, before consume-ok, only if the message is still in that consumer's queue, has
// had no failure recorded since, and has gone to no one else.
type Reclaim Place

func (m *Reclaim) walk(c *codec) ID {
	(*Place)(m).walk(c)
	return IDReclaim
}

// Reclaimed answers Reclaim. Like a delivery it follows its Place, but it has no content.
type Reclaimed struct {
	DeliveryTag uint64
}

func (m *Reclaimed) walk(c *codec) ID {
	c.longlong(&m.DeliveryTag)
	return IDReclaimed
}
