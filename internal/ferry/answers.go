package ferry

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

var (
	errClosed   = errors.New("the link is closing")
	errNoAnswer = errors.New("the last messages were not confirmed in time")
	errNacked   = &reply.Error{Code: reply.ResourceError, Text: "the broker did not store a message, as when its queue is full"}
	errReturned = &reply.Error{Code: reply.NoRoute, Text: "the queue does not exist"}
)

// A publish is a message that awaits its answer. The target's lock guards it.
type publish struct {
	tag         uint64
	id          string
	size        int64
	redelivered bool
	message     *Message // nil unless it can be sent again
	// alone means that no other is under way, and attached that its attachments have just been seen to be there.
	alone, attached bool

	answered, stored, dropped, closedChannel bool
}

// A window is the part of a Target that its lock guards.
type window struct {
	pending   []*publish // from the first that has no answer
	first     uint64     // the confirm number of that one
	keptBytes int64
	confirmed int
	largest   int64 // of the bodies of those
	answers   []Answer
	// failed are the publishes that have to be sent again, in order, and trouble is why the first of them does.
	failed  []*publish
	trouble error
	// cut means that a publish was not written whole, and lost that nothing more can be read.
	cut, lost bool
}

func (t *Target) add(p *publish) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending = append(t.pending, p)
	if p.message != nil {
		t.keptBytes += p.size
	}
}

// read takes the broker's answers until the channel ends.
func (t *Target) read() {
	for {
		m, err := t.conn.Next(t.life)
		if _, returned := m.(*wire.BasicReturn); returned {
			err = errReturned // which publish it is of is not known, so none of the acks that follow counts
		}
		t.mu.Lock()
		if err != nil {
			t.channelEnded(err)
		} else {
			t.take(m)
		}
		t.trim()
		t.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (t *Target) take(m wire.Method) {
	switch m := m.(type) {
	case *wire.BasicAck:
		for _, p := range t.upTo(m.DeliveryTag, m.Multiple) {
			t.answer(p, nil)
		}
	case *wire.BasicNack:
		for _, p := range t.upTo(m.DeliveryTag, m.Multiple) {
			t.fail(p, errNacked)
		}
	case *wire.Dropped:
		for _, p := range t.upTo(m.Tag, false) {
			p.dropped = true
		}
	case *wire.Refused:
		refusal := &reply.Error{Code: m.Code, Text: m.Text}
		for _, p := range t.upTo(m.DeliveryTag, false) {
			if t.isOfMessage(p, refusal) {
				t.answer(p, refusal)
			} else {
				t.fail(p, refusal)
			}
		}
	case *wire.ConnectionBlocked:
		t.OnBlocked(cmp.Or(m.Reason, "no reason is given"))
	case *wire.ConnectionUnblocked:
		t.OnBlocked("")
	}
}

// upTo returns the publish with a confirm number and, with multiple, those before it.
func (t *Target) upTo(number uint64, multiple bool) []*publish {
	i := number - t.first
	switch {
	case i >= uint64(len(t.pending)):
		return nil
	case multiple:
		return t.pending[:i+1]
	}
	return t.pending[i : i+1]
}

// isOfMessage tells a refusal of this one message from one that the next would get as well.
func (t *Target) isOfMessage(p *publish, refusal *reply.Error) bool {
	switch refusal.Code {
	case reply.PreconditionFailed:
		// A blob that was there for an earlier message can go with it at any moment.
		return !p.attached || !strings.Contains(refusal.Text, "unknown claim")
	case reply.AccessRefused:
		return t.Route == AsPublished || strings.Contains(refusal.Text, "access to topic")
	}
	return refusal.Code == reply.NotFound && t.Route == AsPublished
}

func (t *Target) channelEnded(cause error) {
	closed, ok := errors.AsType[*link.CloseError](cause)
	ofChannel := ok && !closed.Connection
	t.lost = !ofChannel && !errors.Is(cause, context.Cause(t.life))
	if refusal, _ := reply.Of(cause); ofChannel && len(t.pending) > 0 && t.isOfMessage(t.pending[0], refusal) {
		if p := t.pending[0]; p.alone {
			p.closedChannel = true
			t.answer(p, refusal)
			return
		}
		t.careful = len(t.pending)
	}
	for _, p := range t.pending {
		t.fail(p, cause)
	}
	t.trouble = cmp.Or(t.trouble, cause)
}

func (t *Target) answer(p *publish, refusal error) {
	if p.answered {
		return
	}
	p.answered, p.stored = true, refusal == nil
	if p.stored {
		t.confirmed, t.largest = t.confirmed+1, max(t.largest, p.size)
	}
	t.answers = append(t.answers, Answer{Tag: p.tag, ID: p.id, Refusal: refusal, Repeat: p.dropped && p.redelivered, message: p.message})
}

func (t *Target) fail(p *publish, cause error) {
	if !p.answered {
		p.answered, t.failed, t.trouble = true, append(t.failed, p), cmp.Or(t.trouble, cause)
	}
}

// trim passes the answers on, and forgets the publishes that are done with. A target in trouble ends with the last.
func (t *Target) trim() {
	if len(t.answers) > 0 {
		t.OnAnswers(t.answers)
		t.answers = t.answers[:0]
	}
	for len(t.pending) > 0 && t.pending[0].answered {
		if t.pending[0].message != nil {
			t.keptBytes -= t.pending[0].size
		}
		t.pending[0], t.pending = nil, t.pending[1:]
		t.first++
	}
	if t.trouble != nil && len(t.pending) == 0 {
		t.end(t.trouble)
	}
	t.changed.Broadcast()
}
