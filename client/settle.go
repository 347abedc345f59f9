package client

import (
	"errors"
	"fmt"
	"strings"
)

const maxFailureText = 4 << 10

// A verdict is what a handler has said of a message. The zero verdict is an ack.
type verdict struct {
	err       error
	permanent bool
}

// judge must be called where a handler's panic is caught: an error's Unwrap is the user's code too, and
// panics if the error is a nil pointer.
func judge(err error) verdict {
	_, permanent := errors.AsType[permanentError](err)
	return verdict{err, permanent}
}

// settle ends a job. In a batch, a message's own verdict in each wins over that on the whole.
func (s *subscriber) settle(j *job, whole verdict, each []verdict) {
	g := j.first.end().withoutFailed(j, each)
	j.seen.end(whole.err)
	var acked []held
	failure := whole.err
	for i, h := range j.held {
		v := whole
		if each != nil && each[i].err != nil {
			v, failure = each[i], each[i].err
		}
		switch {
		case v.err == nil && each == nil:
			acked = j.held
		case v.err == nil:
			acked = append(acked, h)
		case j.handling.Err() != nil: // it was cut short, through no fault of the message
			s.sub.Release(h.tag)
		default:
			seen := j.seen.settling(nacking, s.consumer.Queue, []held{h})
			s.fail(h, v)
			seen.end(nil)
		}
	}
	if len(acked) == 0 {
		g.tell(s.client, failure)
		return
	}
	s.commit(acked, g, j.seen.settling(acking, s.consumer.Queue, acked))
}

// commit acknowledges messages together with what was sent. It waits for the broker's answer only if
// the user does.
func (s *subscriber) commit(acked []held, g gathered, seen *observation) {
	if len(g.sends) == 0 && (!g.awaited || !s.client.publisher.Extended) {
		for _, h := range acked {
			s.sub.Ack(h.tag)
		}
		seen.end(nil)
		g.tell(s.client, nil)
		return
	}
	outcome := make(chan error, 1)
	var included []uint64
	for _, h := range acked[1:] {
		included = append(included, h.tag)
	}
	s.sub.Finish(acked[0].tag, included, g.sends, func(err error) {
		for _, h := range acked {
			if err != nil && !errors.Is(err, ErrUnconfirmed) {
				s.fail(h, verdict{err: err})
			}
		}
		outcome <- failed("commit the handler's work", err)
	})
	if g.awaited {
		s.report(g, seen, outcome)
	} else if seen != nil || len(g.watchers) > 0 {
		s.client.telemetry.later(func() { s.report(g, seen, outcome) })
	}
}

func (s *subscriber) report(g gathered, seen *observation, outcome <-chan error) {
	err := <-outcome
	seen.end(err)
	g.tell(s.client, err)
}

func (s *subscriber) fail(h held, v verdict) {
	if !s.client.publisher.Extended {
		// Plain AMQP could only drop the message or spin on it.
		s.abort(fmt.Errorf("a handler failed (%w): %w", v.err, needsCloakroom("retrying")))
		s.sub.Release(h.tag)
		return
	}
	text := fmt.Sprint(v.err) // which survives an error that is a nil pointer
	text = strings.ToValidUTF8(text[:min(len(text), maxFailureText)], "\uFFFD")
	s.client.broker.Logger.Warn("cloakroom: an attempt failed",
		"queue", s.consumer.Queue, "id", h.id, "type", h.typeName, "error", text, "permanent", v.permanent)
	s.sub.Fail(h.tag, text, v.permanent)
}
