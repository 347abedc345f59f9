package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// Final reports whether err is the broker's considered answer, which a new connection would get too.
func Final(err error) bool {
	if errors.As(err, new(finalError)) {
		return true
	}
	refusal, ok := reply.Of(err)
	return ok && refusal.Code != reply.ConnectionForced && refusal.Code != reply.ResourceError && refusal.Code != reply.InternalError
}

// OutlastLimit makes a refusal for a limit on connections or channels worth another attempt. It is for a client
// that has lost its connection, which the broker may go on counting until it notices that.
func OutlastLimit(err error) error {
	if refusal, ok := reply.Of(err); ok && refusal.Code == reply.NotAllowed && limitReached.MatchString(refusal.Text) {
		return errors.New(err.Error())
	}
	return err
}

// limitReached knows the texts of this broker and of RabbitMQ, which have no code of their own.
var limitReached = regexp.MustCompile(`connection limit \(\d+\) is reached$|user limit of \(\d+\)$`)

// GiveUp marks err as Final.
func GiveUp(err error) error { return finalError{err} }

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

const shortestPause, longestPause = 10 * time.Millisecond, 2 * time.Second

// A Backoff spaces out the attempts at one thing. The zero value is ready.
type Backoff struct{ pause time.Duration }

// Wait pauses half as long again as last time, from 10 ms to 2 s, with jitter. It starts short because
// an election takes well under a second. If ctx ends first, the error also names the last failure.
func (b *Backoff) Wait(ctx context.Context, failure error) error {
	b.pause = min(max(b.pause*3/2, shortestPause), longestPause)
	select {
	case <-time.After(b.pause/2 + rand.N(b.pause/2)):
		return nil
	case <-ctx.Done():
		if cause := context.Cause(ctx); !errors.Is(failure, cause) {
			return fmt.Errorf("%w (the last attempt: %s)", cause, failure.Error())
		}
		return failure
	}
}

// Lost starts the pauses afresh if the connection did some work, or lasted. So a peer that takes
// connections only to drop them is not called in a tight loop. No one may be reading c any more.
func (b *Backoff) Lost(c *Conn) {
	if c.worked || time.Since(c.opened) > longestPause {
		b.pause = 0
	}
}

// Retry calls attempt until it succeeds, its error is Final, or ctx ends.
func Retry(ctx context.Context, attempt func() error) error {
	var backoff Backoff
	for {
		err := attempt()
		if err == nil || Final(err) {
			return err
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// Join returns a context that ends with either of two, and keeps the values of the first.
func Join(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if other.Err() != nil {
		cancel(context.Cause(other))
	}
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
