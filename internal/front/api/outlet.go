package api

import (
	"bytes"

	"github.com/cloakroom-mq/cloakroom/internal/session"
)

// An outlet is a request's side of a channel. The leader writes it with the lock held, and the
// handler reads it only after a synchronous call, when the leader has nothing more to say.
type outlet struct {
	got       session.Delivery
	returned  bool
	duplicate bool
	refusal   error
}

func (o *outlet) Deliver(d *session.Delivery) {
	if d.Kind == session.Returned {
		o.returned = true
		if d.Blob != nil {
			d.Blob.Close()
		}
		return
	}
	o.got = *d
	for _, part := range [...]*[]byte{&o.got.Exchange, &o.got.RoutingKey, &o.got.Properties, &o.got.Body} {
		*part = bytes.Clone(*part)
	}
}

func (o *outlet) Dropped(d session.Drop) { o.duplicate = d.Duplicate }

func (o *outlet) Refused(_ uint64, cause error, _ bool) { o.refusal = cause }

// The rest need no answer: a failure also comes back from the channel's next call.
func (*outlet) Consuming(string)       {}
func (*outlet) Revoked(string)         {}
func (*outlet) Confirmed(uint64, bool) {}
func (*outlet) Finished(uint64, error) {}
func (*outlet) Failed(error)           {}
