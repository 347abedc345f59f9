package session

import (
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

func notOnStream(what string, q *leader.Queue, remedy string) error {
	return refusal.Errorf(refusal.Unsupported, "%s is not supported by stream '%s' in vhost '%s': %s", what, q.Name, q.VHost, remedy)
}

// checkReader has RabbitMQ's rules, under which acks are what paces a reader.
func (c *consumer) checkReader(q *leader.Queue) error {
	switch {
	case c.Prefetch == 0:
		return refusal.Errorf(refusal.Invalid, "consumer prefetch count is not set for stream '%s' in vhost '%s': send basic.qos first", q.Name, q.VHost)
	case c.NoAck:
		return notOnStream("automatic acknowledgement", q, "consume with manual acks")
	}
	return nil
}

// awaitReading makes c a reader of a stream, and first makes its cursor if that is new.
func (c *consumer) awaitReading(q *leader.Queue) error {
	l, j := c.ch.l, q.Host.Journal(q.Name)
	reading, err := settings.ForStreamReader(c.arguments, c.settings.Cursor)
	if err != nil {
		return err
	}
	if err := c.checkReader(q); err != nil {
		return err
	}
	after := j.StartIn(q.AsStream(), j.Entries(), reading, l.Now())
	if reading.Cursor != "" && !j.Entries().HasCursor(reading.Cursor) {
		if err := c.ch.session.awaitNewCursor(j, reading.Cursor, after); err != nil {
			return err
		}
	}
	switch {
	case c.ch.err != nil:
		return c.ch.err
	case q.Gone():
		return state.NotFound("queue", q.Name, q.VHost)
	}
	c.journal, c.spy = j, j.Read(&c.Consumer, q.AsStream(), reading, after)
	return nil
}

// readAgain takes up a reader where the last leader left it, and reports whether its stream is still there.
func (c *consumer) readAgain(from *Subscription) bool {
	q := c.ch.l.Queue(from.StreamID)
	if q == nil || !q.Stream || q.Host != c.ch.session.vhost {
		return false
	}
	reading, _ := settings.ForStreamReader(c.arguments, c.settings.Cursor) // which a leader has accepted
	c.journal = q.Host.Journal(q.Name)
	c.spy = c.journal.Read(&c.Consumer, q.AsStream(), reading, from.After)
	c.oweEntries(from.Again)
	c.journal.Touch()
	return true
}

// passesFailures is true of a stream's reader that has no cursor.
func (c *consumer) passesFailures() bool { return c.spy.StreamID() != 0 && c.settings.Cursor == "" }

func (v Verb) wantsEntryAgain(passesFailures bool) bool {
	return v == Released || v == Failed && !passesFailures
}

// WantsAgain reports whether a spy is sent an entry once more after this verdict on it.
func (s *Subscription) WantsAgain(v Verb) bool { return v.wantsEntryAgain(s.PassesFailures) }

// settleStreamed is settleEntry for a stream's reader. As in RabbitMQ, a nack only makes room for the next message.
// But a cursor must not pass one that is wanted again, so there it is as for a spy.
func (d *delivery) settleStreamed(v Verb) {
	c := d.consumer
	if q := d.journal.Stream(); q != nil && v == Acked {
		c.ch.countAck(q)
	}
	d.journal.Settle(c.spy, d.lookupID, !v.wantsEntryAgain(c.passesFailures()))
	d.journal.Touch()
}
