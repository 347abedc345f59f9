package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// drainTimeout is how long after the senders' end a message counts as lost.
	drainTimeout   = 2 * time.Minute
	cleanupTimeout = 10 * time.Second
	// headStart lets consumers connect, which would otherwise count as latency.
	headStart = 100 * time.Millisecond
)

// measure sends for the given time, waits for every message, and returns the figure in w's unit.
func (w Workload) measure(ctx context.Context, driver Driver, duration time.Duration) (figure float64, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, duration+drainTimeout, errors.New("messages are still missing"))
	defer cancel()
	runs := []*run{newRun(w)}
	if w.noise != "" {
		noise, err := Workloads(w.noise)
		if err != nil {
			return 0, err
		}
		runs = append(runs, newRun(noise[0]))
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range runs {
		group.Go(func() error { return r.perform(ctx, driver, duration) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return runs[0].figure(), nil
}

// A run is one measurement of one workload.
type run struct {
	Workload
	bodies  bodies
	sinks   []*sink
	sent    atomic.Int64
	elapsed time.Duration // the time that counts
}

func newRun(w Workload) *run {
	r := &run{Workload: w, bodies: newBodies(w.bodyBytes)}
	for range w.queues {
		r.sinks = append(r.sinks, newSink(r.bodies, w.Unit == Latency))
	}
	return r
}

func (r *run) perform(ctx context.Context, driver Driver, duration time.Duration) (err error) {
	route, err := driver.Open(ctx, "cloakroom-bench-"+rand.Text(), r.queues)
	if route != nil {
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
			defer cancel()
			err = errors.Join(err, route.Close(ctx))
		}()
	}
	if err != nil {
		return err
	}
	senders := make([]Sender, r.senders)
	for i := range senders {
		senders[i], err = route.Dial(ctx, r.window)
		if err != nil {
			return err
		}
		defer senders[i].Close()
	}
	err = r.play(ctx, route, senders, duration)
	for _, s := range r.sinks {
		err = cmp.Or(err, s.verdict(r.sent.Load()))
	}
	return err
}

func (r *run) play(ctx context.Context, route Route, senders []Sender, duration time.Duration) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	consume := func() {
		for i, s := range r.sinks {
			group.Go(func() error { return route.Consume(ctx, i, r.prefetch, s.take) })
		}
	}
	group.Go(func() error {
		defer stop()
		if r.order == together {
			consume()
			time.Sleep(min(headStart, duration))
		}
		start := time.Now()
		if err := r.sendAll(ctx, senders, start.Add(duration)); err != nil {
			return err
		}
		if r.order == drainOnly {
			start = time.Now()
		}
		if r.order != together {
			consume()
		}
		for _, s := range r.sinks {
			if err := s.await(ctx, r.sent.Load()); err != nil {
				return err
			}
		}
		r.elapsed = time.Since(start)
		return nil
	})
	return group.Wait()
}

func (r *run) sendAll(ctx context.Context, senders []Sender, until time.Time) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range senders {
		group.Go(func() error { return r.send(ctx, s, until) })
	}
	return group.Wait()
}

// send sends at least one message, and returns when all are confirmed.
func (r *run) send(ctx context.Context, s Sender, until time.Time) error {
	body := slices.Clone(r.bodies.template)
	for first := true; ; first = false {
		time.Sleep(r.interval)
		now := time.Now()
		if !first && now.After(until) {
			return s.Flush(ctx)
		}
		r.bodies.stamp(body, now)
		if err := s.Send(ctx, body); err != nil {
			return err
		}
		r.sent.Add(1)
	}
}

func (r *run) figure() float64 {
	rate := float64(r.sent.Load()) * float64(r.queues) / r.elapsed.Seconds()
	switch r.Unit {
	case Megabytes:
		return rate * float64(r.bodyBytes) / 1e6
	case Latency:
		latencies := r.sinks[0].latencies
		slices.Sort(latencies)
		return latencies[len(latencies)*99/100].Seconds() * 1e3
	}
	return rate
}
