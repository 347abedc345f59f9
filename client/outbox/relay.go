package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	shortestPause = 2 * time.Millisecond
	// longestErrorPause is the most that a relay waits after the database or the broker has failed.
	longestErrorPause = 2 * time.Second
	// repeatWarningAfter spaces out the log lines of one outage.
	repeatWarningAfter = time.Minute
)

// ErrRefused is what [Outbox.Flush] returns while the broker refuses a message.
var ErrRefused = errors.New("the broker refuses a message")

// A relay is one call of Relay or Flush, and belongs to its goroutine.
type relay struct {
	pool     session
	transact func(context.Context, func(session) error) error
	courier  *client.Courier
	logger   *slog.Logger
	now      func() time.Time
	flushing bool // it waits neither for another relay nor for a retry's time

	// sequence is the relay's own, in which it has seen every number up to used stored and deleted. It is
	// empty whenever that is in doubt, and the next batch then starts another.
	sequence string
	used     int64
	window   int // how many messages are sent at once

	impatient    bool  // it sends an open batch without watching it first
	watched      int64 // the version of the open batch
	watchedSince time.Time
	showedLife   time.Time
	retried      int64 // the turn of the hold that was tried last
}

func (o *Outbox[Tx]) newRelay(c *client.Client, flushing bool) *relay {
	return &relay{
		pool: o.pool(), transact: o.transact, courier: c.Courier(), logger: o.logger, now: o.now,
		flushing: flushing, impatient: true, window: maxBatch,
	}
}

// Relay sends committed messages through c until ctx ends, and then returns nil. It outlasts failures of
// the database and the broker, which it logs. It fails if c is closed, or its broker is not Cloakroom.
//
// Any number of relays may run, in any processes: one for each instance of a service is usual. All the
// relays of an outbox must send to the same virtual host.
func (o *Outbox[Tx]) Relay(ctx context.Context, c *client.Client) error {
	r := o.newRelay(c, false)
	defer r.close(ctx)
	var warnedAt time.Time
	for pause := shortestPause; ctx.Err() == nil; {
		moved, err := r.step(ctx)
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, client.ErrClosed) || errors.Is(err, errors.ErrUnsupported):
			return failed("relay", err)
		case err != nil:
			if time.Since(warnedAt) > repeatWarningAfter {
				warnedAt = time.Now()
				o.logger.Warn("cloakroom: outbox: the relay cannot send, and keeps trying", "error", err)
			}
			pause = min(2*pause, longestErrorPause)
			wakeup.Sleep(ctx, pause) // the loop looks at ctx
		case moved:
			pause, warnedAt = shortestPause, time.Time{}
			o.pruneInbox(ctx)
		default:
			o.pruneInbox(ctx)
			pause = o.idle(ctx, pause)
		}
	}
	return nil
}

// idle waits, and returns the next pause. An Add starts the pauses afresh, since its commit gives no sign.
func (o *Outbox[Tx]) idle(ctx context.Context, pause time.Duration) time.Duration {
	select {
	case <-o.added:
		wakeup.Sleep(ctx, shortestPause) // the caller looks at ctx
		return shortestPause
	case <-time.After(min(pause, o.options.PollInterval)):
	case <-ctx.Done():
	}
	return min(2*pause, o.options.PollInterval)
}

// step tries one hold and one batch, so that neither kind can starve the other.
func (r *relay) step(ctx context.Context) (moved bool, err error) {
	if err := r.courier.Connect(ctx); err != nil {
		return false, err
	}
	retried, err := r.retryHold(ctx)
	if err != nil {
		return false, err
	}
	moved, err = r.moveBatch(ctx)
	return moved || retried, err
}

// Flush sends through c until nothing is left that can be sent, for a test or a short-lived program. It
// tries each refused message once more, and returns [ErrRefused] if any remains. Unlike [Outbox.Relay],
// beside which it may run, it returns at the first failure.
func (o *Outbox[Tx]) Flush(ctx context.Context, c *client.Client) error {
	r := o.newRelay(c, true)
	defer r.close(ctx)
	if err := r.courier.Connect(ctx); err != nil {
		return failed("flush", err)
	}
	for _, move := range []func(context.Context) (bool, error){r.retryHold, r.moveBatch} {
		for moved := true; moved; {
			var err error
			if moved, err = move(ctx); err != nil {
				return failed("flush", err)
			}
		}
	}
	refused, err := o.Refused(ctx)
	if err != nil || len(refused) == 0 {
		return err
	}
	return failed("flush", fmt.Errorf("%w: %s to %s: %s", ErrRefused, refused[0].ID, refused[0].To, refused[0].Reason))
}

func (r *relay) close(ctx context.Context) {
	if r.sequence != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = r.courier.Retire(ctx, r.sequence) // else the broker forgets it later
	}
	r.courier.Close()
}
