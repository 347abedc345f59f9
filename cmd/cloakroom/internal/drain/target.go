package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// maxRefused bounds the messages that are passed over. They stay unacknowledged until the end, so
// there must be fewer than a follower's prefetch.
const maxRefused = 256

// A Target is a [Sink] that publishes to a queue on a Cloakroom broker, as a shovel does. A message is safe
// once it is confirmed. One that is refused for what it holds is passed over, so that it cannot block the rest.
type Target struct {
	Queue string
	// Progress is given every byte of the bodies and the attachments.
	Progress io.Writer
	// OnRefused is told of each message that is passed over.
	OnRefused func(id string, reason error)
	// Refused counts those messages.
	Refused int64

	conn  *Conn
	ferry ferry.Target
	// blocked gives up on a broker that has stopped reading.
	blocked *time.Timer

	mu      sync.Mutex
	answers []ferry.Answer
}

// Open makes the queue if it is missing, and connects to the broker of c, which stays the caller's to close.
// Unless it fails, the caller must Close the target.
func (t *Target) Open(ctx context.Context, c *Conn) (created bool, err error) {
	if !c.link.Extended {
		return false, cli.Exitf(cli.Usage, "the broker at %s is not Cloakroom: --url names where the messages go, and --from where they are", c.broker.Address)
	}
	_, err = c.Count(ctx, t.Queue)
	created = cli.CodeOf(err) == cli.NotFound
	if created {
		if err = c.openChannel(ctx); err == nil {
			_, err = call[*wire.QueueDeclareOk](ctx, c, &wire.QueueDeclare{Queue: t.Queue, Durable: true})
		}
	}
	if err != nil {
		return false, err
	}
	t.conn = &Conn{broker: c.broker}
	return created, t.explain(ctx, t.start(ctx))
}

// start agrees on heartbeats, since answers are read all the time, and not only when one is due.
func (t *Target) start(ctx context.Context) error {
	dialer := t.conn.broker.Dialer()
	dialer.Links, dialer.Timeout, dialer.Heartbeat = true, 0, min(max(dialer.Timeout/2, time.Second), time.Hour)
	conn, err := dialer.DialAddress(ctx, 0)
	if err != nil {
		return err
	}
	t.ferry.OnBlocked = t.noteBlocked
	t.ferry.OnAnswers = func(answers []ferry.Answer) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.answers = append(t.answers, answers...)
	}
	return t.ferry.Start(ctx, ferry.Conn{Conn: conn, Dialer: dialer})
}

func (t *Target) noteBlocked(reason string) {
	if t.blocked != nil {
		t.blocked.Stop()
	}
	if reason != "" {
		t.blocked = time.AfterFunc(t.conn.broker.Timeout, func() { t.ferry.Abort(fmt.Errorf("it blocks publishers (%s)", reason)) })
	}
}

// Close ends the target's own connection.
func (t *Target) Close() {
	t.ferry.Close(t.conn.broker.Timeout)
	t.noteBlocked("")
}

// Renamed counts the messages whose user id has become a header.
func (t *Target) Renamed() int64 { return t.ferry.Renamed }

// Take publishes a message.
func (t *Target) Take(ctx context.Context, d *Delivery) error {
	d.Exchange, d.Key, t.ferry.Progress = "", t.Queue, t.Progress
	err := t.ferry.Send(ctx, d)
	if errors.As(err, new(ferry.SourceError)) {
		return err
	}
	return t.explain(ctx, err)
}

// Settle waits for the answer to each publish. A signal does not cut that short, or what is stored
// here would stay at the source too.
func (t *Target) Settle() (safe []uint64, stop error) {
	stop = t.ferry.Wait()
	if errors.As(stop, new(ferry.SourceError)) {
		stop = nil // Take has reported it
	}
	stop = t.explain(context.Background(), stop)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.answers {
		if a.Refusal == nil {
			safe = append(safe, a.Tag)
			continue
		}
		t.OnRefused(a.ID, a.Refusal)
		t.Refused++
	}
	t.answers = t.answers[:0]
	if stop == nil && t.Refused >= maxRefused {
		stop = cli.Exitf(cli.Rejected, "gave up after %d messages were refused", maxRefused)
	}
	return safe, stop
}

func (t *Target) explain(ctx context.Context, err error) error {
	if refused, ok := reply.Of(err); ok && !errors.As(err, new(*link.CloseError)) {
		return t.conn.refusal(refused.Code, refused.Text)
	}
	return t.conn.explain(ctx, err)
}
