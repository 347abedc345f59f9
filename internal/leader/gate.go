package leader

// A Ticket is a client's place in a line of those that are not read for now. Each has a channel of its
// own, so that however many wait, only the one whose turn has come wakes up and wants the lock.
type Ticket struct {
	called chan struct{}
	over   bool
}

// Cancel ends the wait for t, which may be nil.
func (t *Ticket) Cancel() {
	if t != nil && !t.over {
		t.over = true
		close(t.called)
	}
}

// AwaitTicket waits until t is called or cancelled, and reports false if giveUp is closed first.
func (l *Leader) AwaitTicket(t *Ticket, giveUp <-chan struct{}) bool {
	l.flush()
	l.State.Unlock()
	waited := true
	select {
	case <-t.called:
	case <-l.ctx.Done():
	case <-giveUp:
		waited = false
	}
	l.State.Lock()
	t.Cancel()
	return waited
}

// A gate is such a line, oldest first.
type gate struct{ tickets []*Ticket }

func (g *gate) join() *Ticket {
	t := &Ticket{called: make(chan struct{})}
	g.tickets = append(g.tickets, t)
	return t
}

// isEmpty forgets those at the head who have left.
func (g *gate) isEmpty() bool {
	for len(g.tickets) > 0 && g.tickets[0].over {
		g.tickets[0], g.tickets = nil, g.tickets[1:]
	}
	return len(g.tickets) == 0
}

// callFirst is for a gate that is not empty.
func (g *gate) callFirst() { g.tickets[0].Cancel() }
