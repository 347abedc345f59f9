package engine

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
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
	exchange, routingKey       string
	mandatory                  bool
	raw                        []byte // the properties as they came
	properties                 message.Properties
	directions                 message.Directions
	size                       int64
	body                       []byte
	number, seq                uint64 // for the confirm, and of the producer
	producer                   []byte
	replyTo                    string // the address for direct replies when it was sent, if any
	err                        error  // why it will be refused
	unfinishedBytes            int
	waitsForPushOut, hasWaited bool // see awaitsPushOut

	// For a body that goes to the blob store.
	upload    *packs.Upload
	blob      state.NewBlob
	uploading bool // until it is durable
	packInUse bool // the pack writer is owed a Release
	abandoned bool
}

func (p *publication) weight() int { return len(p.raw) + len(p.body) + publishOverhead }

// BeginPublish starts a message of size bytes, which WriteBody must then be given in full, before EndPublish.
func (ch *Channel) BeginPublish(exchange, routingKey string, mandatory bool, size uint64, properties []byte) error {
	e, s := ch.e, ch.session
	if ch.input == nil {
		ch.input = &publication{}
	}
	p := ch.input
	*p = publication{exchange: exchange, routingKey: routingKey, mandatory: mandatory, raw: append(p.raw[:0], properties...), body: p.body[:0]}
	if err := p.properties.Parse(p.raw); err != nil {
		return err
	}
	p.directions, p.err = message.ReadDirections(&p.properties)
	if size > uint64(e.config.MaxMessageSize) {
		p.err = e.tooLarge(size)
	} else {
		p.size = int64(size)
	}
	inline := p.size < e.config.InlineThreshold
	p.unfinishedBytes = p.weight() + uploadWeight
	if inline {
		p.unfinishedBytes = p.weight() + int(p.size)
	}
	s.addUnfinished(p.unfinishedBytes)
	if s.unfinishedBytes > maxUnfinishedBytes {
		return refusal.Errorf(refusal.Invalid,
			"this connection's unfinished publishes and open transactions have passed their limit of %d MiB", maxUnfinishedBytes>>20)
	}
	if s.unfinishedBytes > freeUnfinishedBytes && e.unfinishedBytes.Load() > maxSharedUnfinishedBytes {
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
		return p.err
	}
	return nil
}

func (s *Session) addUnfinished(bytes int) {
	s.unfinishedBytes += bytes
	s.e.unfinishedBytes.Add(int64(bytes))
}

func (e *Engine) tooLarge(size uint64) error {
	return refusal.Errorf(refusal.Invalid, "message size %d is larger than configured max size %d", size, e.config.MaxMessageSize)
}

// beginUpload checks first what would refuse the message, since its body may take minutes.
func (ch *Channel) beginUpload(p *publication) {
	ch.e.m.Lock()
	p.replyTo = ch.replyAddress()
	p.err = ch.check(p)
	ch.e.leave()
	if p.err == nil {
		var err error
		p.blob.ID = claim.New(ch.e.config.Clock.Now())
		p.upload, err = ch.e.writer.Begin(ch.session.uploadContext(), p.blob.ID, p.size)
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
		return ErrStopped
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
	p.err = ch.e.drawOnReserve(len(part))
	if p.upload == nil {
		p.body = append(p.body, part...)
		return
	}
	if p.err == nil {
		p.err = storeFailure(ch.session.writeUpload(p.upload, part))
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
		ch.session.addUnfinished(-p.unfinishedBytes)
		ch.input = nil
	}
}

// EndPublish publishes the message. Its answer goes to the Outlet. It waits if too much is uncommitted.
func (ch *Channel) EndPublish() error {
	e, s, p := ch.e, ch.session, ch.input
	s.addUnfinished(-p.unfinishedBytes)
	p.unfinishedBytes = 0
	offloaded := p.upload != nil
	if offloaded {
		ch.finishUpload(p)
	}
	if err := ch.enterQuickly(); err != nil {
		ch.input = nil
		e.m.Lock()
		defer e.m.Unlock()
		e.abandon(p)
		return err
	}
	defer e.m.Unlock()
	ch.prefetchIsFresh, p.replyTo = false, ch.replyAddress()
	if ch.tx != nil || ch.finishing != nil {
		ch.input = nil
		return ch.addToUnit(p)
	}
	if ch.confirms {
		ch.lastNumber++
		p.number = ch.lastNumber
		ch.stopwatch.start(p.number)
	}
	if ch.producer != nil {
		p.producer, p.seq = ch.producer, ch.nextSeq
		ch.nextSeq++
	}
	if offloaded || len(ch.waiting) > 0 || ch.mustWait(p) || !e.hasTurn() && ch.isHeavy(p) {
		ch.input = nil
		ch.inTurn(step{needs: []*publication{p}}, func() { ch.publish(p) })
	} else if ch.publish(p); cap(p.raw)+cap(p.body) > s.spareLimit() {
		ch.input = nil // too large to keep for the next one
	}
	return s.awaitRoom()
}

func (ch *Channel) finishUpload(p *publication) {
	e, upload := ch.e, p.upload
	p.upload, p.uploading = nil, true
	p.blob.VHost = ch.session.vhost.ID
	upload.Finish(func(place claim.Place, packSize int64, err error) {
		e.m.Lock()
		defer e.m.Unlock()
		p.uploading, p.packInUse, p.blob.Place, p.blob.PackSize = false, err == nil, place, packSize
		if err != nil {
			p.err = storeFailure(err)
		}
		if p.abandoned {
			e.abandon(p)
		}
		if !e.stopped() {
			ch.takeTurns()
			e.flush()
			e.proposals.progress.Broadcast()
		}
	})
}

// abandon lets go of the pack of a publication that no command will name from now on.
func (e *Engine) abandon(p *publication) {
	p.abandoned = true
	if p.packInUse {
		p.packInUse = false
		e.writer.Release(p.blob.Place.Pack)
	}
}

// publish routes one message and proposes it. It keeps p only if its body is in a pack.
func (ch *Channel) publish(p *publication) {
	e, s := ch.e, ch.session
	if ch.refusing {
		e.abandon(p)
		return
	}
	e.change.Reset()
	e.envelope = e.envelope[:0]
	b := e.newBill()
	fate, err := ch.stage(p, &e.change, &b)
	if err == nil && fate == returned && p.producer != nil {
		err = noRoute(p)
	}
	if err != nil {
		e.abandon(p)
		ch.answerInTurn(p.number, p.producer, p.seq, err)
		return
	}
	if fate == dropped {
		ch.reportDrop(Drop{Tag: p.number})
	}
	if fate != stored {
		ch.conclude(p, fate)
		e.abandon(p)
		ch.passOver(p)
		return
	}
	e.change.Producer, e.change.Number = p.producer, p.seq
	o := op{session: s, channel: ch, number: p.number, bulk: !b.cost.Below(lightLimit)}
	if p.packInUse {
		o.done = func(r *state.Result) { ch.published(p.number, r, p) }
	}
	e.propose(&e.change, s.vhost.trackArrivals(&e.change.Puts[0], o))
}

func noRoute(p *publication) error {
	return refusal.Errorf(refusal.NoRoute, "exchange '%s' has no route for the key '%s'", p.exchange, p.routingKey)
}

// check refuses a publish to an exchange that is missing or forbidden, or under another user's name.
func (ch *Channel) check(p *publication) error {
	s := ch.session
	if x := s.vhost.Exchanges[p.exchange]; x == nil || x != ch.writable {
		x, err := s.findExchange(p.exchange, permitWrite)
		if err != nil {
			return err
		}
		if x.Internal {
			return refusal.Errorf(refusal.Forbidden, "cannot publish to internal exchange '%s' in vhost '%s'", x.Name, x.VHost)
		}
		ch.writable = x
	}
	if id := p.properties.UserID; id != nil && !bytes.Equal(id, s.userBytes) && !s.identity.Has("impersonator") {
		return refusal.Errorf(refusal.Invalid, "user_id property set to '%s' but authenticated user was '%s'", id, s.user)
	}
	if string(p.properties.ReplyTo) == replyToQueue && p.replyTo == "" {
		return refusal.Errorf(refusal.Invalid, "fast reply consumer does not exist")
	}
	return nil
}

func routingKeys(key string, headers field.Table) ([]string, error) {
	d, err := message.ReadDirections(&message.Properties{Headers: headers})
	if err != nil {
		return nil, fmt.Errorf("headers: %w", err)
	}
	return slices.Concat([]string{key}, d.CC, d.BCC), nil
}
