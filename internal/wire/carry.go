package wire

// Links is the capability that announces Origin and Carry, the consume argument x-link, and the upload of a
// blob under a claim that it has elsewhere. A broker sends Origin only to a client that has it too.
const Links = "cloakroom.links"

// An Origin names the message of the delivery that follows it, for as long as that is in its queue. No other
// message of the cluster has had the same one, even if the cluster has been put back to an earlier state.
type Origin struct {
	// Queue is 0 for an entry of a stream or a journal, whose Seq is its lookup id there.
	Queue, Seq uint64
	// ArrivedAt is in Unix milliseconds.
	ArrivedAt uint64
}

func (m *Origin) walk(c *codec) ID {
	c.longlong(&m.Queue)
	c.longlong(&m.Seq)
	c.longlong(&m.ArrivedAt)
	return IDOrigin
}

// Parse reads a payload whose id is IDOrigin, without allocating.
func (m *Origin) Parse(payload []byte) error {
	c := parser(payload)
	return c.parsed(m.walk(&c))
}

// Append appends m as a whole frame, without allocating.
func (m *Origin) Append(dst []byte, channel uint16) []byte {
	c := appender(dst, channel)
	return c.appended(len(dst), m.walk(&c))
}

// CarrySeqBits is how many low bits of a Carry's number are its place in the source. The rest are its time of arrival there.
const CarrySeqBits = 22

// Number is what the message goes under in a Carry, whose ID has to name the rest of its origin.
func (m *Origin) Number() uint64 {
	return max(m.ArrivedAt, 1)<<CarrySeqBits | m.Seq&(1<<CarrySeqBits-1)
}

// Carry is Producer for messages that come out of another queue, which the ID names. Their numbers may come in any
// order, and are remembered for a year. Once a publish has been refused for lack of room or of a queue, so are all
// later ones of the same Run, so that none overtakes it.
type Carry struct {
	ID        string
	Run, Next uint64
}

func (m *Carry) walk(c *codec) ID {
	c.shortstr(&m.ID)
	c.longlong(&m.Run)
	c.longlong(&m.Next)
	return IDCarry
}
