//go:build unix && planted

package clusters

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const drainedQueue = "jobs"

// newPatientFleet has nodes whose drains outlast any test, so that only an ack or a signal ends one.
func newPatientFleet(t *testing.T) *fleet {
	f := newEmptyFleet(t, binary(t))
	for range 3 {
		n := f.newNode()
		n.Env = []string{"CLOAKROOM_DRAIN_TIMEOUT=1h"}
		f.nodes = append(f.nodes, n)
	}
	f.start(f.nodes...)
	f.awaitHealth()
	return f
}

// A jobRunner is a stock client on one node, which takes one job at a time.
type jobRunner struct {
	t    *testing.T
	ch   *amqp.Channel
	jobs <-chan amqp.Delivery
}

func connectJobRunner(t *testing.T, n *node) *jobRunner {
	t.Helper()
	var conn *amqp.Connection
	eventually(t, "the node to take a client", func() bool {
		var err error
		conn, err = amqp.Dial(n.url())
		return err == nil
	})
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	ch, err := conn.Channel()
	check(t, err)
	check(t, ch.Confirm(false))
	check(t, ch.Qos(1, 0, false))
	_, err = ch.QueueDeclare(drainedQueue, true, false, false, false, nil)
	check(t, err)
	return &jobRunner{t: t, ch: ch}
}

func (r *jobRunner) submit(count int) {
	r.t.Helper()
	for i := range count {
		confirm, err := r.ch.PublishWithDeferredConfirm("", drainedQueue, true, false, amqp.Publishing{Body: []byte(strconv.Itoa(i))})
		check(r.t, err)
		if !confirm.Wait() {
			r.t.Fatal("a job was not confirmed")
		}
	}
}

func (r *jobRunner) next() amqp.Delivery {
	r.t.Helper()
	if r.jobs == nil {
		var err error
		r.jobs, err = r.ch.Consume(drainedQueue, "", false, false, false, false, nil)
		check(r.t, err)
	}
	select {
	case job, ok := <-r.jobs:
		if !ok || job.Redelivered {
			r.t.Fatalf("got the job %q; still consuming: %v, redelivered: %v", job.Body, ok, job.Redelivered)
		}
		return job
	case <-time.After(patience):
		r.t.Fatal("no job came")
		return amqp.Delivery{}
	}
}

func awaitDrainHolding(t *testing.T, n *node, held int) {
	t.Helper()
	eventually(t, "the node to drain, and leave the lead to another", func() bool {
		progress, _ := get[struct {
			Held   *int
			Leader bool
		}](n, "/api/cluster/drain")
		return progress.Held != nil && *progress.Held == held && !progress.Leader
	})
}

func wantOnPage(t *testing.T, n *node, path, want string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://guest:guest@"+n.door+path, nil)
	check(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(t, err)
	if !strings.Contains(string(page), want) {
		t.Errorf("%s lacks %q:\n%s", path, want, page)
	}
}

func TestDrainLetsARollingRestartRunNoJobTwice(t *testing.T) {
	const jobs = 12
	f := newPatientFleet(t)
	connectJobRunner(t, f.nodes[0]).submit(jobs)
	runners, running := map[*node]*jobRunner{}, map[*node]amqp.Delivery{}
	var begun []string
	begin := func(n *node) {
		running[n] = runners[n].next()
		if job := string(running[n].Body); slices.Contains(begun, job) {
			t.Fatalf("the job %s ran twice", job)
		}
		begun = append(begun, string(running[n].Body))
	}
	for _, n := range f.nodes {
		runners[n] = connectJobRunner(t, n)
		begin(n)
	}
	first := f.leader()
	for _, n := range append([]*node{first}, f.others(first)...) {
		check(t, n.Signal(syscall.SIGTERM))
		awaitDrainHolding(t, n, 1)
		f.net.unplug(n)
		check(t, running[n].Ack(false))
		check(t, n.Wait())
		if job, ok := <-runners[n].jobs; ok {
			t.Fatalf("a draining node gave out the job %s", job.Body)
		}
		f.start(n)
		f.awaitHealth()
		runners[n] = connectJobRunner(t, n)
		begin(n)
	}
	for len(begun) < jobs {
		check(t, running[first].Ack(false))
		begin(first)
	}
	for _, job := range running {
		check(t, job.Ack(false))
	}
	eventually(t, "every job to be done", func() bool {
		q, err := get[struct{ Messages int }](first, "/api/queues/%2F/"+drainedQueue)
		return err == nil && q.Messages == 0
	})
}

func TestDrainByHandShowsEverywhereAndCanBeUndone(t *testing.T) {
	f := newPatientFleet(t)
	n := f.leader()
	runner := connectJobRunner(t, n)
	runner.submit(2)
	job := runner.next()
	run := func(n *node, want string, args ...string) {
		t.Helper()
		if out, err := f.command(n, args...); err != nil || !strings.Contains(out, want) {
			t.Fatalf("%v printed %q (error %v), want %q", args, out, err, want)
		}
	}

	run(n, "is draining", "cluster", "drain", "--no-wait")
	awaitDrainHolding(t, n, 1)
	wantOnPage(t, n, "/readyz", "this node is draining")
	wantOnPage(t, n, "/metrics", "cloakroom_draining 1")
	eventually(t, "the others to see the drain", func() bool {
		nodes, _ := get[[]struct {
			Address      string
			BeingDrained bool `json:"being_drained"`
		}](f.others(n)[0], "/api/nodes")
		out, _ := f.command(f.others(n)[0], "cluster", "status")
		for _, listed := range nodes {
			if listed.Address == n.door {
				return listed.BeingDrained && strings.Contains(out, "follower,draining")
			}
		}
		return false
	})
	check(t, job.Ack(false))
	run(n, "is drained", "cluster", "drain")

	for _, other := range f.others(n) {
		run(other, "is drained", "cluster", "drain")
	}
	runner.submit(1) // someone leads, though all would rather not
	run(n, "takes clients again", "cluster", "resume")
	runner.next()
	eventually(t, "the one node that is not draining to lead", func() bool { return f.leader() == n })
}

func TestDrainEndsAtASecondSignalOrAtItsTimeout(t *testing.T) {
	for timeout, signals := range map[string]int{"1h": 2, "50ms": 1} {
		d := binary(t).Start(t, "--drain-timeout", timeout)
		runner := connectJobRunner(t, &node{Daemon: d, door: d.Address})
		runner.submit(1)
		runner.next()
		for range signals {
			check(t, d.Signal(syscall.SIGTERM))
			_, err := d.WaitLog("msg=draining")
			check(t, err)
		}
		check(t, d.Wait())
		if !strings.Contains(d.Logs(), "yet to settle 1 ") {
			t.Errorf("the log does not say what was held:\n%s", d.Logs())
		}
	}
}
