package state

// A StreamPlace is where a shovel goes on in a stream of another broker. Its fields are those of ferry.Place.
type StreamPlace struct {
	Stream uint64 `cbor:"1,keyasint,omitempty"`
	Next   int64  `cbor:"2,keyasint,omitempty"`
	Since  int64  `cbor:"3,keyasint,omitempty"`
}

// A Bookmark stores the place of a shovel, unless that is gone.
type Bookmark struct {
	Shovel ParameterRef `cbor:"1,keyasint"`
	// Key tells the shovel from a later one of its name.
	Key   string      `cbor:"2,keyasint"`
	Place StreamPlace `cbor:"3,keyasint"`
}

func (*Bookmark) kind() kind { return kindBookmark }

// Cost is that of the shovel's whole record.
func (*Bookmark) Cost() Cost {
	const largestValue = 32 << 10 // the limit that package linkdef sets
	return Cost{Records: 4, Bytes: parameterWeight + largestValue}
}

func (c *Bookmark) apply(m *Machine) error {
	if p := m.Parameter(c.Shovel); p != nil && p.Key == c.Key {
		next := *p
		next.Place = c.Place
		m.storeParameter(next)
	}
	return nil
}
