package exchange

// index finds the bindings of one exchange that match a message.
type index interface {
	add(e *edge)
	remove(e *edge)
	// match appends each matching edge to found, once however many keys match it.
	// It may stop short once the query is exhausted.
	match(q *query, found []*edge) []*edge
}

func newIndex(kind Kind) index {
	switch kind {
	case Fanout:
		return &fanoutIndex{}
	case Topic:
		return &topicIndex{}
	case Headers:
		return newHeadersIndex()
	case ConsistentHash:
		return &hashIndex{}
	default:
		return directIndex{}
	}
}

// bucket holds the edges that share a binding key.
type bucket struct {
	edges edgeList
	// epoch is that of the last Route that took these edges.
	epoch uint64
}

func (b *bucket) take(epoch uint64, found []*edge) []*edge {
	if b.epoch == epoch {
		return found
	}
	b.epoch = epoch
	return append(found, b.edges...)
}

type directIndex map[string]*bucket

func (d directIndex) add(e *edge) {
	if d[e.Key] == nil {
		d[e.Key] = &bucket{}
	}
	d[e.Key].edges.add(e, inIndex)
}

func (d directIndex) remove(e *edge) {
	b := d[e.Key]
	b.edges.remove(e, inIndex)
	if len(b.edges) == 0 {
		delete(d, e.Key)
	}
}

func (d directIndex) match(q *query, found []*edge) []*edge {
	for _, key := range q.Keys {
		if !q.spend(lookupSteps(key)) {
			break
		}
		if b := d[key]; b != nil {
			found = b.take(q.epoch, found)
		}
	}
	return found
}

type fanoutIndex struct{ edges edgeList }

func (f *fanoutIndex) add(e *edge)    { f.edges.add(e, inIndex) }
func (f *fanoutIndex) remove(e *edge) { f.edges.remove(e, inIndex) }

func (f *fanoutIndex) match(_ *query, found []*edge) []*edge {
	return append(found, f.edges...)
}
