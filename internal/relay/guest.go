package relay

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A guest is a follower's session at the leader. It has a goroutine, which stands in for the front end's.
// It is the client of its driver, and passes each callback on over the link.
type guest struct {
	f      *follower
	number uint32
	wake   chan struct{}
	// present ends when its client has hung up.
	present context.Context //nolint:containedctx // it is the client's lifetime
	hangUp  context.CancelFunc
	backlog atomic.Int64
	unwoken bool // belongs to the goroutine that reads the link

	// These belong to the guest's goroutine.
	head     head
	skipping map[int]bool // the channels that have been aborted, and take no more publishes
	dropping bool         // the client has hung up while it was blocked

	mu     sync.Mutex
	inbox  []byte
	driver *driver // nil until it is attached
	// open has the channels that Received may be called on.
	open     map[int]*session.Channel
	bodies   map[uint64]session.Body
	lastBody uint64
}

func newGuest(f *follower, number uint32) *guest {
	g := &guest{f: f, number: number, wake: make(chan struct{}, 1), skipping: map[int]bool{}, bodies: map[uint64]session.Body{}}
	g.present, g.hangUp = context.WithCancel(f.ctx)
	return g
}

// take queues a frame for the guest's goroutine, or acts on one that must not wait behind those.
func (g *guest) take(f frame, whole []byte) {
	fields := varint.NewReader(f.payload)
	g.mu.Lock()
	d, ch := g.driver, g.open[f.channel]
	if f.kind <= kindDetach {
		g.inbox = append(g.inbox, whole...)
	}
	g.mu.Unlock()
	switch f.kind {
	case kindHangUp:
		g.hangUp()
	case kindCredit:
		g.backlog.Add(-int64(fields.Uint()))
		if d != nil {
			d.resume()
		}
	case kindReceived:
		if ch != nil {
			ch.Received(fields.Uint())
		}
	case kindRelease:
		g.release(d, fields.Uint(), string(fields.Rest()))
	default:
		if !g.unwoken {
			g.unwoken, g.f.unwoken = true, append(g.f.unwoken, g)
		}
	}
}

// release takes the id 0 for the packs that came with the snapshot. A body with damage is still to be released.
func (g *guest) release(d *driver, id uint64, damage string) {
	g.mu.Lock()
	b := g.bodies[id]
	if damage == "" {
		delete(g.bodies, id)
	}
	g.mu.Unlock()
	switch {
	case id == 0 && d != nil:
		d.unpin()
	case b != nil && damage != "":
		b.Damaged(errors.New(damage))
	case b != nil:
		b.Close()
	}
}

func (g *guest) serve() {
	defer g.end()
	var batch []byte
	for took := 0; ; {
		select {
		case <-g.wake:
		case <-g.f.ctx.Done():
			return
		}
		g.mu.Lock()
		batch, g.inbox = g.inbox, batch[:0]
		g.mu.Unlock()
		for rest := batch; len(rest) > 0 && g.f.ctx.Err() == nil; {
			var f frame
			f, rest = cutFrame(rest)
			if !g.carryOut(f) {
				return
			}
			took += headerBytes + len(f.payload) + frameWeight
			if took >= windowBytes/4 || took >= freeWindowBytes/2 && len(rest) == 0 {
				g.f.send(kindTook, g.number, 0, numbers(uint64(took)))
				took = 0
			}
		}
		if g.driver != nil {
			g.driver.flush()
		}
		if cap(batch) > freeWindowBytes && len(batch) < cap(batch)/8 { // so that an idle session holds little
			batch = nil
		}
	}
}

func (g *guest) end() {
	g.hangUp()
	if g.driver != nil {
		g.driver.detach()
	}
	g.f.guestsMu.Lock()
	delete(g.f.guests, g.number)
	g.f.guestsMu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, b := range g.bodies {
		b.Close()
	}
	clear(g.bodies)
}

// carryOut reports whether the session goes on.
func (g *guest) carryOut(f frame) bool {
	if f.kind == kindRequest {
		return g.perform(f.payload)
	}
	if f.kind == kindDetach || g.driver == nil {
		return false
	}
	if f.kind == kindBlocked {
		g.driver.session.Alarm()
	} else if !g.dropping && !g.skipping[f.channel] {
		g.check(f.channel, g.pass(f))
	}
	return true
}

// check ends a channel for an error that no one is waiting for. The loss of the term ends the link anyway.
func (g *guest) check(channel int, err error) {
	if err != nil {
		g.skipping[channel] = true
	}
	if err != nil && !isLoss(err) {
		g.driver.abort(channel, err)
	}
}

func (g *guest) pass(f frame) error {
	d, fields := g.driver, varint.NewReader(f.payload)
	switch f.kind {
	case kindBegin:
		if err := g.head.read(f.payload); err != nil || !g.sitOutAlarm() {
			return err
		}
		return d.begin(f.channel, &g.head)
	case kindBody:
		return d.write(f.channel, f.payload)
	case kindEnd:
		return d.end(f.channel)
	case kindSettle:
		tag, multiple, o := readOutcome(&fields)
		return d.settle(f.channel, tag, multiple, o)
	default:
		return d.mark(f.channel, fields.Uint())
	}
}

// sitOutAlarm is for the publishes that were sent before the follower heard of an alarm. It reports whether the client is still there.
func (g *guest) sitOutAlarm() bool {
	for !g.dropping {
		alarm, wait := g.driver.session.Alarm()
		if !wait {
			return true
		}
		g.driver.flush()
		wakeup.Signal(g.f.changed)
		select {
		case <-alarm.Lasting.Done():
			wakeup.Signal(g.f.changed)
			g.dropping = g.f.ctx.Err() != nil
		case <-g.present.Done():
			g.dropping = true
		}
	}
	return false
}

func (g *guest) perform(payload []byte) (goesOn bool) {
	r, err := decode[request](payload)
	var a answer
	switch {
	case err != nil:
	case r.Op == opLogin:
		a.Identity, err = g.login(&r)
	case r.Op == opAttach:
		err = g.attach(&r)
	case g.driver == nil:
		err = leader.ErrStopped
	case !r.hasAnswer():
		if !g.dropping && !g.skipping[r.Channel] {
			_, err = g.driver.perform(&r)
			g.check(r.Channel, err)
		}
		return true
	default:
		a, err = g.call(&r)
	}
	a.Refusal = toWire(err)
	g.f.send(kindAnswer, g.number, 0, encoded(a))
	return g.driver != nil
}

func (g *guest) login(r *request) (*access.Identity, error) {
	from, _ := netip.ParseAddr(r.From) // what does not parse is not loopback
	id, err := g.f.seat.login(g.present, Credentials{Name: r.Name, Password: r.Password, Certified: r.Flag, OnlyToken: r.OnlyToken, From: from})
	if err != nil {
		return nil, err
	}
	return &id, nil
}

func (g *guest) attach(r *request) error {
	r.Snapshot.Peer.Remote = true
	d, err := g.f.seat.drive(r.Snapshot, r.Pins, g)
	if err == nil {
		g.mu.Lock()
		g.driver, g.open = d, maps.Clone(d.channels)
		g.mu.Unlock()
	}
	return err
}

func (g *guest) call(r *request) (answer, error) {
	d, closes := g.driver, r.Op == opClose || r.Op == opLeave
	g.mu.Lock()
	if cutOff := g.bodies[r.Number]; closes && cutOff != nil {
		cutOff.Writing(true)
	}
	g.mu.Unlock()
	a, err := d.perform(r)
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case closes:
		g.driver = nil
	case r.Op == opOpenChannel && err == nil:
		g.open[r.Channel] = d.channels[r.Channel]
	case r.Op == opCloseChannel:
		delete(g.open, r.Channel)
		delete(g.skipping, r.Channel)
	}
	return a, err
}

func (g *guest) Backlog() int                { return int(g.backlog.Load()) }
func (g *guest) leaving() <-chan struct{}    { return g.present.Done() }
func (g *guest) stalled(*leader.Alarm) error { return nil }

func (g *guest) Disconnect(cause error) { guestOutlet{g, 0}.tell(event{Ended: toWire(cause)}) }

func (g *guest) outlet(channel int) session.Outlet { return guestOutlet{g, channel} }

// A guestOutlet is the leader's side of a witness.
type guestOutlet struct {
	g       *guest
	channel int
}

func (o guestOutlet) send(k kind, fill func([]byte) []byte) int {
	return o.g.f.send(k, o.g.number, o.channel, fill)
}

func (o guestOutlet) tell(e event) { o.send(kindEvent, encoded(&e)) }

func (o guestOutlet) Subscribed(s session.Subscription) { o.tell(event{Subscribed: &s}) }
func (o guestOutlet) Consuming(consumerTag string)      { o.tell(event{Consuming: &consumerTag}) }
func (o guestOutlet) Revoked(consumerTag string)        { o.tell(event{Revoked: &consumerTag}) }
func (o guestOutlet) Dropped(d session.Drop)            { o.tell(event{Dropped: &d}) }
func (o guestOutlet) Failed(cause error)                { o.tell(event{Failed: toWire(cause)}) }
func (o guestOutlet) Stored(mark, noAckTag uint64)      { o.send(kindStored, numbers(mark, noAckTag)) }

func (o guestOutlet) Prefetched(consumerTag string, count int) {
	o.tell(event{Prefetched: &consumerTag, Number: uint64(count)})
}

func (o guestOutlet) Refused(number uint64, cause error, explain bool) {
	o.tell(event{Refused: toWire(cause), Number: number, Explain: explain})
}

func (o guestOutlet) Finished(deliveryTag uint64, err error) {
	o.tell(event{Finished: &deliveryTag, Cause: toWire(err)})
}

func (o guestOutlet) Confirmed(number uint64, multiple bool) {
	o.send(kindConfirmed, func(b []byte) []byte { return varint.AppendFlags(varint.AppendUint(b, number), multiple) })
}

func (o guestOutlet) Deliver(d *session.Delivery) {
	g := o.g
	var bodyID uint64
	if d.Blob != nil {
		g.mu.Lock()
		g.lastBody++
		bodyID, g.bodies[g.lastBody] = g.lastBody, d.Blob
		g.mu.Unlock()
	}
	size := o.send(kindDeliver, func(b []byte) []byte { return appendDelivery(b, d, bodyID) })
	g.backlog.Add(int64(deliveryWeight(size, d)))
}
