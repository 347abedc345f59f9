package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func wantCount(t *testing.T, want int) func(int, error) {
	return func(got int, err error) {
		t.Helper()
		check(t, err)
		equal(t, "count", got, want)
	}
}

func TestARescheduledMessageKeepsItsIDAndItsBlobs(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "reminders", DedupWindow: 100 * time.Hour, MaxLength: 2, Overflow: client.RejectPublish}))
	remind := func(id string) {
		check(t, c.Send(ctx, client.ToQueue("reminders"), IndexDocument{id, client.Bytes(noise(5000))}, client.WithID(id), client.WithDelay(time.Hour)))
	}
	remind("moved")
	remind("cancelled")
	due := b.Now().Add(5 * time.Hour).Truncate(time.Millisecond)
	wantCount(t, 1)(c.Reschedule(ctx, "reminders", client.Filter{ID: "moved"}, due))
	wantCount(t, 1)(c.Cancel(ctx, "reminders", client.Filter{ID: "cancelled"}))
	wantCount(t, 0)(c.Cancel(ctx, "reminders", client.Filter{ID: "cancelled"}))
	remind("moved") // a duplicate
	b.Advance(4 * time.Hour)
	b.ExpectNone("reminders")
	b.Advance(time.Hour)
	m := b.Receive("reminders")
	var doc IndexDocument
	check(t, m.Decode(ctx, &doc))
	if m.ID != "moved" || !m.IgnoreUntil.Equal(due) || len(content(t, doc.Content)) != 5000 {
		t.Errorf("got %+v", m.Envelope)
	}
	b.ExpectNone("reminders")
}

func TestARetryIsBroughtForwardWithItsAttempts(t *testing.T) {
	ctx, b, c := start(t)
	b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: 2, RetryDelays: []time.Duration{time.Hour}},
		client.HandleAny(func(context.Context, *client.Message) error { return errors.New("no") }))
	check(t, c.Send(ctx, toJobs, nil))
	b.WaitIdle("jobs")
	wantCount(t, 1)(c.Reschedule(ctx, "jobs", client.Filter{All: true}, b.Now()))
	wantFailure(t, b.Receive("jobs.error"), 2, "no")
}

func TestSeveralPagesAreRescheduledOnceAndInOrder(t *testing.T) {
	ctx, b, c := start(t)
	const n = 1500
	for i := range n - 1 {
		_, err := c.SendAsync(ctx, toJobs, Job{i}, client.WithDelay(time.Hour))
		check(t, err)
	}
	check(t, c.Send(ctx, toJobs, Job{n - 1}, client.WithDelay(time.Hour)))
	wantCount(t, n)(c.Reschedule(ctx, "jobs", client.Filter{All: true}, b.Now().Add(2*time.Hour)))
	b.Advance(2 * time.Hour)
	wantSequence(t, b, "jobs", n)
}

func TestAnActionThatWouldDoHarmIsRefused(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Send(ctx, toJobs, Job{1}, client.WithDelay(time.Hour), client.WithTTL(time.Hour)))
	var unset string
	_, cancelled := c.Cancel(ctx, "jobs", client.Filter{ID: unset})
	_, redriven := c.Redrive(ctx, "jobs", client.Filter{}, "results")
	_, replayed := c.Journal("jobs").Replay(ctx, 0, client.Filter{}, "")
	_, never := c.Reschedule(ctx, "jobs", client.Filter{All: true}, time.Time{})
	_, tooLate := c.Reschedule(ctx, "jobs", client.Filter{All: true}, b.Now().Add(3*time.Hour))
	for _, err := range []error{cancelled, redriven, replayed, never, tooLate} {
		wantError(t, err, client.ErrInvalid)
	}
	_, err := c.Cancel(ctx, "missing", client.Filter{All: true})
	wantError(t, err, client.ErrNotFound)
	b.Advance(time.Hour)
	equal(t, "untouched", brokertest.Expect[Job](b, "jobs"), Job{1})
}

func TestRedriveAndReplayFailOverAndSayWhatDidNotFit(t *testing.T) {
	ctx, b, direct := start(t)
	first := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), first.url, b.URL)
	check(t, c.Declare(ctx, client.Queue{Name: "small", MaxLength: 2}))
	for n := range 3 {
		check(t, direct.Send(ctx, toJobs, Job{n}, client.WithJournal(true)))
		b.Receive("jobs")
	}
	first.setDown(true)
	done, err := c.Journal("jobs").Replay(ctx, 0, client.Filter{All: true}, "small")
	wantError(t, err, client.ErrFull)
	equal(t, "copied and left", [2]int{done.Count, done.Left}, [2]int{2, 1})
	_, err = c.Redrive(ctx, "small", client.Filter{Type: "Job"}, "results")
	check(t, err)
	_, err = c.Journal("jobs").Replay(ctx, done.ResumeFrom, client.Filter{All: true}, "results")
	check(t, err)
	wantSequence(t, b, "results", 3)
}

// A deafConn loses the answer to a POST.
type deafConn struct {
	net.Conn
	posted atomic.Bool
}

func (c *deafConn) Write(p []byte) (int, error) {
	if strings.HasPrefix(string(p), "POST") {
		c.posted.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.posted.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

func TestAReplayWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	ctx, b, direct := start(t)
	check(t, direct.Send(ctx, toJobs, Job{0}, client.WithJournal(true)))
	b.Receive("jobs")
	dialer := b.Dialer()
	dialer.NetDial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &deafConn{Conn: conn}, err
	}
	_, err := dial(t, dialer, b.URL).Journal("jobs").Replay(ctx, 0, client.Filter{All: true}, "")
	wantError(t, err, client.ErrUnconfirmed)
	wantSequence(t, b, "jobs", 1)
}
