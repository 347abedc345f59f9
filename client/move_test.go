package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// A mover is a client of a cluster, which is at a follower by way of a proxy and also knows the leader.
type mover struct {
	*client.Client
	cluster  *brokertest.Cluster
	follower int
	proxy    *proxy
}

func startMover(t *testing.T, count int) mover {
	t.Helper()
	cluster := brokertest.NewCluster(t, 3)
	leader := cluster.Leader()
	m := mover{cluster: cluster, follower: (leader + 1) % 3}
	m.proxy = startProxy(t, cluster.URLs[m.follower])
	m.Client = dial(t, cluster.Dialer(), m.proxy.url, cluster.URLs[leader])
	cluster.ConfigureClients(func(d *client.Dialer) { d.NetDial = avoiding(t, cluster.URLs[m.follower]) })
	check(t, m.Declare(t.Context(), client.Queue{Name: "jobs"}, client.Queue{Name: "results"}))
	for n := range count {
		check(t, m.Send(t.Context(), toJobs, Job{n}))
	}
	return m
}

// avoiding keeps a client away from one node.
func avoiding(t *testing.T, nodeURL string) func(context.Context, string, string) (net.Conn, error) {
	t.Helper()
	u, err := url.Parse(nodeURL)
	check(t, err)
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == u.Host {
			return nil, errors.New("this node is to be lost")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}

func TestHandlersAndTheirOutcomesOutlastTheirNode(t *testing.T) {
	t.Parallel()
	// A lease goes by the system's clock, so a machine that stalls can miss it. A broken client misses it every time.
	for range 4 {
		late := false
		t.Run("try", func(t *testing.T) { late = !loseANodeUnderHandlers(t) })
		if !late {
			return
		}
	}
	t.Error("the client never moved within the lease")
}

func loseANodeUnderHandlers(t *testing.T) (inTime bool) {
	const (
		ackedEarly, finishedEarly, failedEarly = 0, 1, 2 // these outcomes are sent, and never reach the node
		acked, finished, failed, prefetched    = 3, 4, 5, 6
	)
	m := startMover(t, prefetched+1)
	var runs [prefetched + 1]atomic.Int64
	var cancelled atomic.Int64
	started, early, late := make(chan int, 100), make(chan struct{}), make(chan struct{})
	consumer := client.Consumer{Queue: "jobs", Concurrency: 3, Prefetch: len(runs), ShutdownTimeout: time.Millisecond}
	m.cluster.Consume(m.Client, consumer, client.Handle(func(ctx context.Context, _ *client.Message, j Job) error {
		runs[j.N].Add(1)
		started <- j.N
		gate := late
		if j.N < acked {
			gate = early
		}
		select {
		case <-gate:
		case <-ctx.Done():
			cancelled.Add(1)
			return ctx.Err()
		}
		switch j.N {
		case finishedEarly, finished:
			return m.Send(ctx, toResults, Result(j))
		case failedEarly, failed:
			return client.Permanent(errors.New("no good"))
		}
		return nil
	}))
	for range 3 {
		await(t, started)
	}
	m.proxy.stalled.Store(true)
	close(early)
	for range 3 {
		await(t, started)
	}

	lostAt := time.Now()
	m.cluster.Partition(m.follower)
	m.proxy.setDown(true)
	first := brokertest.Expect[Result](m.cluster, "results")
	inTime = time.Since(lostAt) < 3*time.Second
	close(late)
	defer m.cluster.Heal()
	if !inTime {
		return false
	}
	equal(t, "the send that was in flight", first, Result{finishedEarly})
	equal(t, "the later send", brokertest.Expect[Result](m.cluster, "results"), Result{finished})
	m.cluster.WaitIdle("jobs")
	m.cluster.ExpectNone("results")
	equal(t, "parked first", brokertest.Expect[Job](m.cluster, "jobs.error"), Job{failedEarly})
	equal(t, "parked next", brokertest.Expect[Job](m.cluster, "jobs.error"), Job{failed})
	equal(t, "cancelled handlers", cancelled.Load(), 0)
	for n := range runs {
		equal(t, fmt.Sprint("runs of job ", n), runs[n].Load(), 1)
	}
	return true
}

func TestABatchThatCannotBeReclaimedIsCancelledAndCommitsNothing(t *testing.T) {
	t.Parallel()
	m := startMover(t, 2)
	started, settled := make(chan struct{}), make(chan error, 1)
	var calls atomic.Int64
	consumer := client.Consumer{Queue: "jobs", RetryDelays: []time.Duration{0}}
	m.cluster.Consume(m.Client, consumer, client.HandleBatch(2, patience, func(ctx context.Context, batch []*client.Item[Job]) error {
		if calls.Add(1) > 1 {
			return nil
		}
		client.OnSettled(ctx, func(err error) { settled <- err })
		err := m.Send(ctx, toResults, Result{len(batch)})
		close(started)
		<-ctx.Done()
		return err
	}))
	await(t, started)
	m.proxy.setDown(true) // the node is still up, and hands the messages back
	wantError(t, await(t, settled), client.ErrUnconfirmed)
	m.cluster.WaitIdle("jobs")
	m.cluster.ExpectNone("results")
}
