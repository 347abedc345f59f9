package session

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// What a session does for a link between brokers, at either of its ends.

// Carry is Produce for messages that come out of the queue which source names.
func (ch *Channel) Carry(source string, run, next uint64) error {
	return ch.numberFrom(next, func() []byte { return state.CarrierID(ch.session.vhost.Name, ch.session.identity.Name, source, run) })
}

// checkCarried takes what staging a publish has come to. If that is a carrier's, it keeps later ones from overtaking
// one that may succeed another time, and from waiting behind one that never can.
func (ch *Channel) checkCarried(p *publication, change *state.Change, staged error) error {
	switch {
	case !state.IsCarrier(p.stamp.Producer):
		return staged
	case bytes.Equal(p.stamp.Producer, ch.halted):
		return state.ErrHalted
	}
	if err := ch.session.checkCanFit(p.size, change); err != nil {
		return err
	}
	if (refusal.Is(staged, refusal.Exhausted) || refusal.Is(staged, refusal.NoRoute)) && !ch.wasStored(p.stamp) {
		ch.halted = p.stamp.Producer
	}
	return staged
}

// checkCanFit refuses a body that the virtual host, or a queue of the change, would have no room for even if it were empty.
func (s *Session) checkCanFit(size int64, change *state.Change) error {
	if limit, bounded := s.vhost.Limits.Bound(state.MaxBytes); bounded && size > limit {
		return refusal.Errorf(refusal.Invalid, "message size %d is larger than the max-bytes of vhost '%s', which is %d", size, s.vhost.Name, limit)
	}
	for i := range change.Puts {
		for _, t := range change.Puts[i].Targets {
			if t.Limited && size > t.MaxBytes {
				return refusal.Errorf(refusal.Invalid, "message size %d is larger than the max-length-bytes of queue '%s', which is %d",
					size, s.l.State.Queues[t.Queue].Name, t.MaxBytes)
			}
		}
	}
	return nil
}

var errSuperseded = refusal.Errorf(refusal.Unavailable, "the link has connected again")

// awaitPredecessors ends the connections over which the same link has consumed before, and which may not be known
// to be dead for minutes. What they hold is then first in the queue again.
func (c *consumer) awaitPredecessors(q *leader.Queue) error {
	if c.settings.Link == "" {
		return nil
	}
	own := c.ch.session
	if err := own.awaitCertainty(q.InDoubt); err != nil {
		return err
	}
	var earlier []*Session
	for _, other := range q.Consumers() {
		rival, ok := other.Receiver.(*consumer)
		if ok && rival.settings.Link == c.settings.Link && rival.ch.session != own && rival.ch.session.User() == own.User() {
			earlier = append(earlier, rival.ch.session)
		}
	}
	for _, s := range earlier {
		s.End(errSuperseded)
		if err := own.awaitCertainty(func() bool { return own.r.sessions[s.connection.ID] == s }); err != nil {
			return err
		}
	}
	return nil
}

// UploadAs is UploadForMessage for a blob that has a claim at another broker, or in another virtual host.
// That claim then works here too. If it does already, the body is not read.
func (s *Session) UploadAs(ctx context.Context, id claim.ID, body io.Reader, size int64) (created bool, err error) {
	alive, err := leader.Ask(s.Do, func() (bool, error) {
		_, _, alive := s.l.State.Resolve(s.vhost.VHost, id)
		if err := access.PermitUpload(s.vhost.VHost, s.identity); alive || err != nil {
			return alive, err
		}
		if err := s.checkCanFit(size, &state.Change{}); err != nil {
			return false, errors.Join(err, ErrTooLarge)
		}
		return false, nil
	})
	if alive || err != nil {
		return false, err
	}
	command := state.Upload{TTLMillis: s.l.Config.BlobTTL.Milliseconds(), Provisional: true}
	_, _, err = s.upload(ctx, s.vhost.Adopted(id), body, size, command)
	return err == nil, err
}
