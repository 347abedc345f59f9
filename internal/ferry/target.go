package ferry

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// maxKeptBytes bounds the copies of unanswered messages. One message may pass it.
const maxKeptBytes = 32 << 20

// A Route says what kind of place a target's messages go to.
type Route int

// The routes.
const (
	// ToQueue is one queue, by the default exchange.
	ToQueue Route = iota
	// ToExchange is one exchange, which may route a message nowhere.
	ToExchange
	// AsPublished is whichever exchange each message names.
	AsPublished
)

// An Answer is what has become of a message.
type Answer struct {
	Tag uint64
	// Refusal is nil if it is stored. Otherwise the same message would be refused again, and ID is its message id.
	Refusal error
	ID      string
	// Repeat means that it had been stored before.
	Repeat bool

	// message is nil unless it is kept.
	message *Message
}

// A Target publishes over one connection, until its first failure. One goroutine makes all calls but Abort.
type Target struct {
	Route Route
	// OnAnswers is called by one goroutine at a time, and must neither block nor keep the slice.
	OnAnswers func([]Answer)
	// OnBlocked is told why the broker has stopped reading, and "" when it goes on.
	OnBlocked func(reason string)
	// Progress is given every byte of the bodies and the attachments that are sent, by any goroutine.
	Progress io.Writer
	// Renamed counts the messages whose user id has become a header.
	Renamed int64

	conn    Conn
	life    context.Context //nolint:containedctx // it ends, with the cause, when nothing more will be answered
	end     context.CancelCauseFunc
	reading sync.WaitGroup
	blobs   blobClients

	// These belong to the sender.
	numbering      *numbering
	run            uint64
	carried        wire.Carry // what the next publish would go under
	carriedFrom    wire.Origin
	carriedCluster string
	properties     []byte
	body           watchedWriter
	impersonation  impersonation
	// careful counts the next messages that are to go alone, in search of one that has closed the channel.
	careful int

	mu      sync.Mutex
	changed sync.Cond
	window
}

// A numbering gives numbers to messages that have no origin. It lasts from one Target to the next.
type numbering struct {
	source string
	last   uint64
}

// Start takes the connection over. The caller must Close the target, unless Start fails.
func (t *Target) Start(ctx context.Context, conn Conn) error {
	if _, err := link.Call[*wire.ConfirmSelectOk](ctx, conn.Conn, &wire.ConfirmSelect{}); err != nil {
		conn.CloseAfter(err)
		return err
	}
	t.conn, t.changed.L, t.first, t.run = conn, &t.mu, 1, mathrand.Uint64()|1
	if t.numbering == nil {
		t.numbering = &numbering{source: rand.Text()}
	}
	t.life, t.end = context.WithCancelCause(context.Background())
	t.reading.Go(t.read)
	return nil
}

// Send publishes a message. Its answer comes later, unless the target fails first. After an error only Close is of use.
func (t *Target) Send(ctx context.Context, m *Message) error {
	// The window starts at one and grows with each message stored, so a destination that takes nothing costs little.
	if err := t.await(func() bool { return t.keptBytes < maxKeptBytes && len(t.pending) <= t.confirmed }); err != nil {
		return err
	}
	properties, err := t.adapt(ctx, m)
	if err != nil {
		return err
	}
	if len(properties)+wire.HeaderPrefixSize+wire.FrameOverhead > t.conn.FrameMax() {
		return t.passOver(m, fmt.Errorf("its properties take %d bytes, more than a frame holds", len(properties)))
	}
	if claims := attachmentsOf(m); len(claims) > 0 {
		return t.sendWithAttachments(ctx, m, properties, claims)
	}
	if t.mustGoAlone(m) {
		return t.sendAlone(ctx, m, properties, &publish{})
	}
	return t.write(m, properties, &publish{})
}

// mustGoAlone is for a broker that refuses by closing the channel, and so leaves open what has become of the publishes
// before. The usual cause is its limit on size, which no message can pass unless it is the largest so far.
func (t *Target) mustGoAlone(m *Message) bool {
	if t.conn.Links {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	careful := t.careful > 0
	t.careful = max(t.careful-1, 0)
	return careful || m.Size > t.largest
}

func (t *Target) sendAlone(ctx context.Context, m *Message, properties []byte, p *publish) error {
	if err := t.Wait(); err != nil {
		return err
	}
	p.alone = true
	if err := t.write(m, properties, p); err != nil {
		return err
	}
	if err := t.Wait(); err != nil || !p.closedChannel {
		return err
	}
	return t.reopen(ctx)
}

func (t *Target) reopen(ctx context.Context) error {
	t.reading.Wait()
	if _, err := link.Call[*wire.ChannelOpenOk](ctx, t.conn.Conn, &wire.ChannelOpen{}); err != nil {
		return err
	}
	if _, err := link.Call[*wire.ConfirmSelectOk](ctx, t.conn.Conn, &wire.ConfirmSelect{}); err != nil {
		return err
	}
	t.first = 1
	t.reading.Go(t.read)
	return nil
}

func (t *Target) write(m *Message, properties []byte, p *publish) error {
	if t.conn.Links {
		t.number(m)
	}
	p.tag, p.id, p.size, p.redelivered = m.Tag, string(m.Properties.MessageID), m.Size, m.Redelivered
	if m.kept {
		p.message = m
	}
	t.add(p)
	// The default exchange names a queue, and a message for one that is missing is not to be taken for stored.
	body, err := t.conn.Stream(&wire.BasicPublish{Exchange: m.Exchange, RoutingKey: m.Key, Mandatory: m.Exchange == ""}, properties, m.Size)
	if err == nil {
		t.body = watchedWriter{body, t.Progress}
		_, err = m.Body.WriteTo(&t.body)
	}
	if err != nil {
		return t.cutShort(p, err)
	}
	return nil
}

// A watchedWriter is io.MultiWriter without an allocation for each message.
type watchedWriter struct{ to, watcher io.Writer }

func (w *watchedWriter) Write(p []byte) (int, error) {
	if n, err := w.to.Write(p); err != nil {
		return n, err
	}
	return w.watcher.Write(p)
}

// cutShort gives up on a publish that has not been written whole. Those before it may still be answered.
func (t *Target) cutShort(p *publish, cause error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cut = true
	t.fail(p, cause)
	t.trim()
	return cause
}

// number has the next publish go under the number of m.
func (t *Target) number(m *Message) {
	const placeMask = 1<<wire.CarrySeqBits - 1
	origin := m.Origin
	if origin.Queue == 0 {
		if m.number == 0 {
			t.numbering.last++
			m.number = t.numbering.last
		}
		origin = wire.Origin{Seq: m.number, ArrivedAt: 1}
	}
	next := origin.Number()
	origin = wire.Origin{Queue: origin.Queue, Seq: origin.Seq &^ placeMask}
	if t.carried.ID == "" || origin != t.carriedFrom || origin.Queue != 0 && t.carriedCluster != m.From.ClusterID {
		source := t.numbering.source
		if origin.Queue != 0 {
			source = m.From.ClusterID
		}
		t.carried = wire.Carry{ID: fmt.Sprintf("%.200s.%d.%d", source, origin.Queue, origin.Seq>>wire.CarrySeqBits), Run: t.run}
		t.carriedFrom, t.carriedCluster = origin, m.From.ClusterID
	}
	if t.carried.Next != next {
		t.carried.Next = next
		t.conn.Send(&t.carried)
	}
	t.carried.Next++
}

// passOver answers a message that is not even sent.
func (t *Target) passOver(m *Message, reason error) error {
	if _, err := m.Body.WriteTo(io.Discard); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	answer := Answer{Tag: m.Tag, ID: string(m.Properties.MessageID), Refusal: reason}
	if m.kept {
		answer.message = m
	}
	t.OnAnswers([]Answer{answer})
	return nil
}

// Wait returns once all that was sent has been answered, or with the reason why some of it never will be.
func (t *Target) Wait() error {
	t.conn.Push()
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.pending) > 0 && t.life.Err() == nil {
		t.changed.Wait()
	}
	return t.trouble
}

func (t *Target) await(done func() bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.trouble == nil && !done() {
		t.conn.Push()
		t.changed.Wait()
	}
	return t.trouble
}

// Abort ends the connection, and with it any call that waits. Any goroutine may call it.
func (t *Target) Abort(cause error) {
	t.mu.Lock()
	t.trouble = cmp.Or(t.trouble, cause)
	t.end(t.trouble)
	t.changed.Broadcast()
	t.mu.Unlock()
	t.conn.Drop()
}

// abortAfter leaves the target a moment for its answers once ctx has ended. A write to a broker that has stopped reading heeds no context.
func (t *Target) abortAfter(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		select {
		case <-time.After(partingPatience):
			t.Abort(errNoAnswer)
		case <-t.life.Done():
			t.conn.Drop()
		}
	})
}

// Close waits for the outstanding answers, for so long at most, and ends the connection. No answer follows it.
func (t *Target) Close(patience time.Duration) {
	timer := time.AfterFunc(patience, func() { t.Abort(errNoAnswer) })
	defer timer.Stop()
	_ = t.Wait() // whoever cares has had the error from Send or Wait
	t.end(errClosed)
	t.reading.Wait()
	for _, p := range t.pending { // sent as the reader was ending
		t.fail(p, errClosed)
	}
	if !t.cut && !t.lost {
		_ = t.conn.Close() // every answer is in
	}
	t.conn.Drop()
	t.blobs.close()
}
