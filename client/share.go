package client

import "context"

// sendFor runs send, which forwards m or answers it. In a batch that is m's share of the work: it must
// not commit with the acks of the others if m fails, or m's retry would send it a second time.
func sendFor(ctx context.Context, m *Message, send func(context.Context) error) (err error) {
	outer := attemptIn(ctx)
	if outer == nil || len(outer.held) < 2 {
		return send(ctx)
	}
	inner := &attempt{Context: ctx, job: outer.job}
	defer func() {
		g := inner.end()
		if len(g.sends) == 0 {
			return
		}
		g.owner = m
		if dropped := outer.adopt(g, nil); dropped != nil {
			g.tell(outer.client, dropped)
			err = failed("send", dropped)
		}
	}()
	return send(inner)
}

// owners holds, by their places in a list, the messages of a batch that its elements belong to.
type owners map[int]*Message

func (o owners) with(owner *Message, from, count int) owners {
	if owner == nil {
		return o
	}
	if o == nil {
		o = owners{}
	}
	for i := range count {
		o[from+i] = owner
	}
	return o
}

// withoutFailed drops the shares of the messages that have failed, and tells their watchers why.
func (g gathered) withoutFailed(j *job, each []verdict) gathered {
	if g.sendOwners == nil {
		return g
	}
	failures := map[*Message]error{}
	for i, v := range each {
		failures[j.held[i].message] = v.err
	}
	kept := gathered{awaited: g.awaited}
	for i, send := range g.sends {
		if failures[g.sendOwners[i]] == nil {
			kept.sends = append(kept.sends, send)
		}
	}
	for i, watch := range g.watchers {
		if err := failures[g.watcherOwners[i]]; err != nil {
			gathered{watchers: []func(error){watch}}.tell(j.client, err)
		} else {
			kept.watchers = append(kept.watchers, watch)
		}
	}
	return kept
}
