package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// What a handler sends waits in memory, here and then in the broker, which ends a channel that passes 48 MiB.
const (
	maxAttemptBytes = 40 << 20
	// inlineAttemptBytes is how much an attempt may hold before bodies are uploaded instead.
	inlineAttemptBytes = 8 << 20
	// sendOverhead is what the broker counts for each send. It also keeps their number within 16 bits.
	sendOverhead = 640
)

var (
	errInterrupted = errors.New("the handler panicked, or ended its goroutine")
	errOutlived    = errors.New("the handler returned after its middleware had")
)

// A job is the handling of one delivery, or of one batch, up to its settlement. Each call of a middleware or
// of the handler is an attempt within it. An attempt that succeeds passes its sends to the one around it,
// and what reaches the first commits with the ack. The job's lock guards its attempts too.
type job struct {
	client   *Client
	handling context.Context // ends when the handler is cut short, other than by its Timeout
	message  Message         // zero for a batch, whose sends follow no one message
	held     []held
	one      [1]held // behind held, unless that is a batch
	seen     *observation
	first    attempt // the call of the outermost middleware, which ends up with all that is to commit

	mu    sync.Mutex
	bytes int // of the sends of all attempts that have not failed
}

// A held message is one that a job must settle.
type held struct {
	tag          uint64
	message      *Message
	id, typeName string // copies, since a handler that is past its timeout may still change the message
}

// An attempt is one call of a handler or of a middleware, and the context that it gets.
type attempt struct {
	context.Context
	*job
	gathered
	over bool
}

// gathered is what an attempt has sent, and who wants to know what becomes of that.
type gathered struct {
	sends    []link.Publish
	size     int
	watchers []func(error)
	awaited  bool // one of the watchers is the user's

	owner                     *Message // of a batch, if all of this is its share
	sendOwners, watcherOwners owners   // of the shares that were adopted
}

type attemptKey struct{}

func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

func attemptIn(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}

// OnSettled has report called once, when the fate of the handler's or middleware's call that got ctx is
// known. That is later than its return, since the broker may yet refuse what it has sent. report gets:
//
//   - nil, if the ack and the sends are committed;
//   - the error that failed the attempt: a handler's, or a refusal such as [ErrUnroutable];
//   - [ErrUnconfirmed], if the connection was lost first, and the message could not be taken along to another node.
//
// Until report has returned, the message counts against Concurrency. OnSettled returns false, and does
// nothing, if ctx is not that of a running handler.
func OnSettled(ctx context.Context, report func(err error)) bool {
	a := attemptIn(ctx)
	if a == nil || report == nil {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.over {
		a.watchers, a.awaited = append(a.watchers, report), true
	}
	return !a.over
}

// room returns the size of the largest body that is still worth holding in memory.
func (a *attempt) room() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return max(inlineAttemptBytes-a.bytes, defaultThreshold)
}

// add holds a send back. If it returns nil, watch is called with the send's outcome, unless it is nil.
func (a *attempt) add(p link.Publish, watch func(error)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	size := len(p.Properties) + len(p.Body) + sendOverhead
	switch {
	case a.over || a.first.over:
		return invalid("the context is that of a handler that has returned: send before it does, or use Immediately")
	case !a.client.publisher.Extended:
		return needsCloakroom("committing a handler's sends with its ack")
	case a.bytes+size > maxAttemptBytes:
		return invalid("the handler's %d sends fill the %d MiB that can commit with one ack: split the work, or use Immediately",
			len(a.sends), maxAttemptBytes>>20)
	}
	a.bytes += size
	a.sends, a.size = append(a.sends, p), a.size+size
	if watch != nil {
		a.watchers = append(a.watchers, watch)
	}
	return nil
}

// end returns what was gathered, and refuses more.
func (a *attempt) end() (g gathered) {
	a.mu.Lock()
	defer a.mu.Unlock()
	g, a.gathered, a.over = a.gathered, gathered{}, true
	return g
}

// isolated makes each call of next an attempt of its own, so that middleware which calls it again, or
// swallows its error, commits nothing that a failed call has sent.
func isolated(next Handler) Handler {
	return func(ctx context.Context, m *Message) error {
		outer := attemptIn(ctx)
		if outer == nil {
			return next(ctx, m)
		}
		inner := &attempt{Context: ctx, job: outer.job}
		err := errInterrupted
		defer func() {
			g := inner.end()
			if dropped := outer.adopt(g, err); dropped != nil {
				g.tell(outer.client, dropped)
			}
		}()
		err = next(inner, m)
		return err
	}
}

// adopt takes over what an inner attempt that ended with err has gathered, or returns why not.
func (a *attempt) adopt(g gathered, err error) (dropped error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil && a.over {
		err = cmp.Or(context.Cause(a.Context), errOutlived)
	}
	if err != nil {
		a.bytes -= g.size
		return err
	}
	a.sendOwners = a.sendOwners.with(g.owner, len(a.sends), len(g.sends))
	a.watcherOwners = a.watcherOwners.with(g.owner, len(a.watchers), len(g.watchers))
	a.sends, a.size = append(a.sends, g.sends...), a.size+g.size
	a.watchers, a.awaited = append(a.watchers, g.watchers...), a.awaited || g.awaited
	return nil
}

// tell gives the watchers the outcome. A panic in one can no longer fail the message, so it is only logged.
func (g gathered) tell(c *Client, outcome error) {
	for _, watch := range g.watchers {
		func() {
			defer func() {
				if panicked := recover(); panicked != nil {
					c.broker.Logger.Error("cloakroom: a function given to OnSettled panicked", "panic", fmt.Sprint(panicked), "stack", string(debug.Stack()))
				}
			}()
			watch(outcome)
		}()
	}
}
