package relay

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A remote is the handle of a session at a leader on another node.
type remote struct {
	seat    *remoteSeat
	number  uint32
	to      client
	answers chan answer
	room    chan struct{} // signalled when the window has more
	// unpushed counts what it has posted and not had written, and hungUp means that a wait for the leader
	// was given up. Both belong to the caller.
	unpushed int
	hungUp   bool
	writing  atomic.Uint64 // the id of the body that the client is in the middle of

	// These belong to the goroutine that reads the link.
	received map[int]uint64 // by channel, the last delivery that needs no ack
	touched  bool

	mu       sync.Mutex
	underWay int // of its window
	owed     int // the weight of the deliveries for which the leader has had no credit
}

func (r *remote) forget() {
	s := r.seat
	s.handlesMu.Lock()
	delete(s.handles, r.number)
	s.handlesMu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.useWindow(-r.underWay)
}

// useWindow needs mu.
func (r *remote) useWindow(bytes int) {
	before := max(r.underWay-freeWindowBytes, 0)
	r.underWay = max(r.underWay+bytes, 0)
	if change := max(r.underWay-freeWindowBytes, 0) - before; change != 0 {
		r.seat.sharedWindow.Add(int64(change))
	}
}

// post queues a frame, and waits if that has filled the session's window.
func (r *remote) post(k kind, channel int, fill func([]byte) []byte) error {
	const pushBytes = 32 << 10
	size := r.seat.post(k, r.number, channel, fill)
	r.unpushed += size
	if r.unpushed >= pushBytes {
		r.flush()
	}
	for more := size + frameWeight; r.isFullAfter(more); more = 0 {
		if _, err := await(r, r.room); err != nil {
			return err
		}
	}
	if r.seat.isClosed() {
		return leader.ErrStopped
	}
	return nil
}

func (r *remote) isFullAfter(bytes int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.useWindow(bytes)
	return !r.hungUp && (r.underWay > windowBytes || r.underWay > freeWindowBytes && r.seat.sharedWindow.Load() > sharedWindowBytes)
}

// await keeps the front end in touch with its client while the leader does not read the session, for an alarm.
func await[T any](r *remote, awaited <-chan T) (value T, err error) {
	r.flush()
	tick := time.NewTicker(pulseInterval)
	defer tick.Stop()
	for {
		select {
		case value = <-awaited:
			return value, nil
		case <-r.seat.done:
			return value, leader.ErrStopped
		case <-tick.C:
		}
		if !r.hungUp && r.isGivenUp() {
			r.hungUp = true
			r.seat.send(kindHangUp, r.number, 0, nil)
		}
	}
}

// isGivenUp reports whether the publishes that the leader has yet to read are no longer to wait, for an alarm or for their turn.
func (r *remote) isGivenUp() bool {
	select {
	case <-r.to.leaving():
		return true
	default:
		alarm := r.seat.alarm()
		return alarm != nil && r.to.stalled(alarm) != nil
	}
}

func (r *remote) perform(request *request) (answer, error) {
	closes := request.Op == opClose || request.Op == opLeave
	if closes {
		request.Number = r.writing.Load()
	}
	if err := r.post(kindRequest, request.Channel, encoded(request)); err != nil || !request.hasAnswer() {
		return answer{}, err
	}
	a, err := await(r, r.answers)
	if closes {
		r.forget()
	}
	return a, cmp.Or(err, a.Refusal.err())
}

func (r *remote) begin(channel int, h *head) error { return r.post(kindBegin, channel, h.append) }
func (r *remote) end(channel int) error            { return r.post(kindEnd, channel, nil) }

func (r *remote) write(channel int, part []byte) error {
	return r.post(kindBody, channel, func(b []byte) []byte { return append(b, part...) })
}

func (r *remote) settle(channel int, tag uint64, multiple bool, o session.Outcome) error {
	return r.post(kindSettle, channel, func(b []byte) []byte { return appendOutcome(b, tag, multiple, o) })
}

func (r *remote) mark(channel int, mark uint64) error {
	return r.post(kindMark, channel, numbers(mark))
}

// abort is only for a body that this node could not keep, as the leader reports its own errors.
func (r *remote) abort(_ int, cause error) { r.to.Disconnect(cause) }

func (r *remote) flush() {
	if r.unpushed > 0 {
		r.unpushed = 0
		r.seat.push()
	}
}

func (r *remote) sayBlocked() {
	_ = r.post(kindBlocked, 0, nil) // it is only for operators to see
	r.flush()
}

func (r *remote) unpin() { r.seat.send(kindRelease, r.number, 0, numbers(0)) }

func (r *remote) detach() {
	r.seat.post(kindHangUp, r.number, 0, nil)
	r.seat.send(kindDetach, r.number, 0, nil)
	r.forget()
}

// resume gives the leader credit for what the client has taken, unless the client is behind. The front end then calls again.
func (r *remote) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.owed >= session.MaxBacklog/8 && r.to.Backlog() < session.MaxBacklog {
		r.seat.send(kindCredit, r.number, 0, numbers(uint64(r.owed)))
		r.owed = 0
	}
}

// acknowledge answers a run of deliveries.
func (r *remote) acknowledge() {
	r.touched = false
	for channel, tag := range r.received {
		r.seat.send(kindReceived, r.number, channel, numbers(tag))
	}
	clear(r.received)
	r.resume()
}

// take acts on a frame from the leader, and never waits.
func (r *remote) take(f frame) error {
	fields := varint.NewReader(f.payload)
	switch f.kind {
	case kindAnswer:
		a, err := decode[answer](f.payload)
		r.answers <- a // which has room, as there is one request at a time
		return err
	case kindTook:
		r.mu.Lock()
		r.useWindow(-int(fields.Uint()))
		r.mu.Unlock()
		wakeup.Signal(r.room)
	case kindDeliver:
		return r.deliver(f)
	case kindConfirmed:
		r.outlet(f.channel).Confirmed(fields.Uint(), fields.Uint() != 0)
	case kindStored:
		r.outlet(f.channel).Stored(fields.Uint(), fields.Uint())
	case kindEvent:
		e, err := decode[event](f.payload)
		r.tell(f.channel, &e)
		return err
	}
	return fields.Err()
}

func (r *remote) outlet(channel int) witness { return r.to.outlet(channel).(witness) }

func (r *remote) tell(channel int, e *event) {
	switch w := r.outlet(channel); {
	case e.Subscribed != nil:
		w.Subscribed(*e.Subscribed)
	case e.Consuming != nil:
		w.Consuming(*e.Consuming)
	case e.Prefetched != nil:
		w.Prefetched(*e.Prefetched, int(e.Number))
	case e.Revoked != nil:
		w.Revoked(*e.Revoked)
	case e.Refused != nil:
		w.Refused(e.Number, e.Refused.err(), e.Explain)
	case e.Dropped != nil:
		w.Dropped(*e.Dropped)
	case e.Finished != nil:
		w.Finished(*e.Finished, e.Cause.err())
	case e.Failed != nil:
		w.Failed(e.Failed.err())
	case e.Ended != nil:
		r.to.Disconnect(e.Ended.err())
	}
}

func (r *remote) deliver(f frame) error {
	s := r.seat
	d := &s.delivery
	bodyID, blob, err := readDelivery(f.payload, d)
	if err != nil {
		return err
	}
	if bodyID != 0 {
		s.packs.Pin(blob.Place.Pack)
		d.Blob = &remoteBody{r, bodyID, blob}
	}
	r.mu.Lock()
	r.owed += deliveryWeight(headerBytes+len(f.payload), d)
	r.mu.Unlock()
	// A delivery that a cut attachment has dropped must not be taken as received.
	if r.outlet(f.channel).deliver(d) && d.NoAck {
		if r.received == nil {
			r.received = map[int]uint64{}
		}
		r.received[f.channel] = d.Tag
	}
	if !r.touched {
		r.touched, s.touched = true, append(s.touched, r)
	}
	return nil
}

// A remoteBody is one that the leader has pinned, and that this node reads from its own packs or the shared store.
type remoteBody struct {
	r    *remote
	id   uint64
	blob claim.Blob
}

func (b *remoteBody) Size() int64       { return b.blob.Place.Size }
func (b *remoteBody) Claim() claim.Blob { return b.blob }

func (b *remoteBody) Open(ctx context.Context) (*packs.Reader, error) {
	return b.r.seat.packs.Open(ctx, b.blob)
}

func (b *remoteBody) Writing(underWay bool) {
	if underWay {
		b.r.writing.Store(b.id)
	} else {
		b.r.writing.Store(0)
	}
}

func (b *remoteBody) Damaged(cause error) {
	b.r.seat.send(kindRelease, b.r.number, 0, func(payload []byte) []byte { return append(varint.AppendUint(payload, b.id), cause.Error()...) })
}

// Close leaves a body that was cut off with the leader, which is to be told of it as the session closes.
func (b *remoteBody) Close() {
	b.r.seat.packs.Unpin(b.blob.Place.Pack)
	if b.r.writing.Load() != b.id {
		b.r.seat.send(kindRelease, b.r.number, 0, numbers(b.id))
	}
}
