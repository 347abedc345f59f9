package session

import (
	"cmp"
	"errors"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const (
	// maxUnfinishedBytes bounds, for one session, the publishes that are partly received or not yet
	// committed by the client. A body on its way to the blob store counts as uploadWeight.
	maxUnfinishedBytes = 48 << 20
	// Once all sessions have maxSharedUnfinishedBytes, each may have only freeUnfinishedBytes.
	maxSharedUnfinishedBytes = 256 << 20
	freeUnfinishedBytes      = 1 << 20
	uploadWeight             = 512 << 10
	publishOverhead          = 512
)

// A publication is one publish, from its content header until it is answered. The session's
// goroutine owns it until EndPublish, and the lock afterwards.
type publication struct {
	exchange, routingKey string
	mandatory            bool
	raw                  []byte // the properties as they came
	properties           message.Properties
	directions           message.Directions
	size                 int64
	body                 []byte
	number               uint64 // for the confirm
	stamp                Stamp
	replyTo              string // the address for direct replies when it was sent, if any
	err                  error  // why it will be refused
	unfinishedBytes      int
	hasWaited            bool // see waitsForPushOut

	// For a body that goes to the blob store.
	upload    *packs.Upload
	blob      state.NewBlob
	room      leader.Reservation
	turn      leader.BodyTurn
	uploading bool // until it is durable
	packInUse bool // the pack writer is owed a Release
	abandoned bool
}

func (p *publication) weight() int { return len(p.raw) + len(p.body) + publishOverhead }

// keysOf returns the routing keys, which are valid until the next call.
func (r *Registry) keysOf(p *publication) []string {
	r.keys = append(append(append(r.keys[:0], p.routingKey), p.directions.CC...), p.directions.BCC...)
	return r.keys
}

// BeginPublish starts a message of size bytes, which WriteBody must then be given in full, before EndPublish.
func (ch *Channel) BeginPublish(exchange, routingKey string, mandatory bool, size uint64, properties []byte) error {
	l, s := ch.l, ch.session
	if ch.input == nil {
		ch.input = &publication{}
	}
	p := ch.input
	*p = publication{exchange: exchange, routingKey: routingKey, mandatory: mandatory, raw: append(p.raw[:0], properties...), body: p.body[:0]}
	if err := p.properties.Parse(p.raw); err != nil {
		return err
	}
	p.directions, p.err = message.ReadDirections(&p.properties)
	if size > uint64(l.Config.MaxMessageSize) {
		p.err = s.tooLarge(size)
	} else {
		p.size = int64(size)
	}
	inline := p.size < l.Config.InlineThreshold
	p.unfinishedBytes = p.weight() + uploadWeight
	if inline {
		p.unfinishedBytes = p.weight() + int(p.size)
	}
	s.addUnfinished(p.unfinishedBytes)
	if s.unfinishedBytes > maxUnfinishedBytes {
		return refusal.Errorf(refusal.Invalid,
			"this connection's unfinished publishes and open transactions have passed their limit of %d MiB", maxUnfinishedBytes>>20)
	}
	if s.unfinishedBytes > freeUnfinishedBytes && s.r.unfinishedBytes.Load() > maxSharedUnfinishedBytes {
		return refusal.Errorf(refusal.Invalid,
			"the unfinished publishes and open transactions of all connections have passed their limit of %d MiB", maxSharedUnfinishedBytes>>20)
	}
	if p.err == nil {
		p.err = s.admit(p.weight())
	}
	if p.err == nil && !inline {
		ch.beginUpload(p)
	}
	if p.err != nil && ch.endsChannel(p.err) && ch.finishing == nil {
		return forChannel(p.err)
	}
	return nil
}

func (s *Session) addUnfinished(bytes int) {
	s.unfinishedBytes += bytes
	s.r.unfinishedBytes.Add(int64(bytes))
}

func (s *Session) tooLarge(size uint64) error {
	return refusal.Errorf(refusal.Invalid, "message size %d is larger than configured max size %d", size, s.l.Config.MaxMessageSize)
}

// beginUpload checks first what would refuse the message, since its body may take minutes.
func (ch *Channel) beginUpload(p *publication) {
	p.err = ch.l.Do(func() error {
		p.replyTo = ch.replyAddress()
		if err := ch.check(p); err != nil {
			return err
		}
		if err := ch.session.vhost.AwaitRoom(&p.room, p.size, ch.tx != nil || ch.finishing != nil); err != nil {
			return err
		}
		return ch.session.awaitBodyTurn(&p.turn, p.size)
	})
	if p.err == nil {
		var err error
		p.blob.ID = claim.New(ch.l.Config.Clock.Now())
		p.upload, err = ch.l.Writer.Begin(ch.session.uploadContext(), p.blob.ID, p.size)
		p.err = storeFailure(err)
	}
}

// errStore marks a refusal that is no fault of the publisher's.
var errStore = refusal.Errorf(refusal.Exhausted, "the blob store did not take the body")

func storeFailure(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, packs.ErrClosed) { // the next leader will take it
		return leader.ErrStopped
	}
	return errors.Join(refusal.Errorf(refusal.Exhausted, "the blob store did not take the body: %v", err), errStore)
}

// WriteBody takes the next part of the body. It may wait for the blob store.
func (ch *Channel) WriteBody(part []byte) {
	p := ch.input
	ch.session.storeWaits.readSince += len(part)
	if p.err != nil {
		return
	}
	p.err = ch.l.DrawOnReserve(len(part))
	if p.upload == nil {
		p.body = append(p.body, part...)
		return
	}
	if p.err == nil {
		p.turn.Storing()
		p.err = cmp.Or(storeFailure(ch.session.writeUpload(p.upload, part)), ch.session.wroteBody(&p.turn, len(part)))
	}
	if p.err != nil {
		p.upload.Abort()
		p.upload = nil
	}
}

// dropInput forgets a publish that will never be ended.
func (ch *Channel) dropInput() {
	if p := ch.input; p != nil {
		if p.upload != nil {
			p.upload.Abort()
		}
		p.room.Release()
		ch.session.addUnfinished(-p.unfinishedBytes)
		ch.input = nil
	}
}

// EndPublish publishes the message. Its answer goes to the Outlet. It waits if too much is uncommitted.
func (ch *Channel) EndPublish() error {
	s, p := ch.session, ch.input
	s.addUnfinished(-p.unfinishedBytes)
	p.unfinishedBytes, ch.input, s.unflushed = 0, nil, true
	offloaded := p.upload != nil
	if offloaded {
		ch.finishUpload(p)
	}
	return ch.l.InBurst(func() error {
		if err := ch.awaitTurn(p); err != nil {
			ch.abandon(p)
			return err
		}
		ch.prefetchIsFresh, p.replyTo = false, ch.replyAddress()
		if ch.tx != nil || ch.finishing != nil {
			return ch.addToUnit(p)
		}
		ch.assignNumbers(p)
		if offloaded || len(ch.waiting) > 0 || ch.mustWaitForAny(p) || !ch.l.HasTurn() && ch.isHeavy(p) {
			ch.inTurn(step{needs: []*publication{p}}, func() { ch.publish(p) })
			return s.awaitRoom()
		}
		ch.publish(p)
		if cap(p.raw)+cap(p.body) <= s.spareLimit() {
			ch.input = p // for the next one
		}
		return s.awaitRoom()
	})
}

func (ch *Channel) assignNumbers(p *publication) {
	if (ch.confirms || ch.witness != nil) && !p.stamp.Echo {
		ch.lastNumber++
		p.number = ch.lastNumber
	}
	if ch.confirms && p.number != 0 {
		ch.stopwatch.start(p.number)
	}
	if ch.producer != nil && ch.witness == nil {
		p.stamp = Stamp{Producer: ch.producer, Number: ch.nextSeq}
		ch.nextSeq++
	}
}

func (ch *Channel) finishUpload(p *publication) {
	upload := p.upload
	p.upload, p.uploading = nil, true
	p.blob.VHost = ch.session.vhost.ID
	p.turn.Storing()
	upload.Finish(func(place claim.Place, packSize int64, err error) {
		ch.l.Always(func() {
			p.turn.End()
			p.uploading, p.packInUse, p.blob.Place, p.blob.PackSize = false, err == nil, place, packSize
			if err != nil {
				p.err = storeFailure(err)
			}
			if p.abandoned {
				ch.abandon(p)
			}
			if !ch.l.Stopped() {
				ch.takeTurns()
				ch.l.Progress()
			}
		})
	})
}

// abandon lets go of the pack of a publication that no command will name from now on.
func (ch *Channel) abandon(p *publication) {
	p.abandoned = true
	p.room.Release()
	if p.packInUse {
		p.packInUse = false
		ch.l.Writer.Release(p.blob.Place.Pack)
	}
}
