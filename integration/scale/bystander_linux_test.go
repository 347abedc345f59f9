package scale

import (
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

var (
	times = flag.Int("times", 1, "multiply the size of each load of BenchmarkBystander")
	nodes = flag.Int("nodes", 1, "run BenchmarkBystander on a cluster of this size")
	entry = flag.Int("entry", 0, "connect the clients of BenchmarkBystander to this node, where 0 is the leader")
)

// A site is a node or a cluster, with the virtual hosts "load" and "bystander". Its rig is the node that clients use.
type site struct {
	rig
	members []rig
}

func startSite(b *testing.B, binary daemon.Binary) site {
	b.ReportMetric(0, "ns/op")
	var flags []string
	if *nodes > 1 {
		secret := filepath.Join(b.TempDir(), "secret")
		check(b, os.WriteFile(secret, []byte("a secret for one benchmark's cluster"), 0o600))
		flags = []string{"--cluster-secret-file", secret}
	}
	var s site
	for i := range *nodes {
		own := slices.Clone(flags)
		if i > 0 {
			own = append(own, "--join", s.members[0].Address)
		} else if *nodes > 1 {
			own = append(own, daemon.Founder)
		}
		s.members = append(s.members, rig{binary.Start(b, own...), b})
	}
	s.rig = s.members[0]
	s.await(func() bool {
		return !slices.ContainsFunc(s.cluster().Members, func(m view.Member) bool { return !m.Voter })
	})
	s.rig = s.members[*entry]
	s.request("PUT", "/api/vhosts/load", "")
	s.request("PUT", "/api/vhosts/bystander", "")
	return s
}

func (s site) cluster() (c view.Cluster) {
	check(s.b, json.Unmarshal(s.request("GET", "/api/cluster", ""), &c))
	return c
}

func (s site) await(done func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.b.Fatal("a wait has not ended")
		}
	}
}

// channel is on a connection of its own.
func (s site) channel(vhost string) *amqp.Channel {
	conn, err := amqp.Dial(s.URL() + vhost)
	check(s.b, err)
	s.b.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	check(s.b, err)
	return ch
}

// diskBytes returns what the state's file takes on that node's disk, once it has stopped changing.
func (s site) diskBytes() (bytes int64) {
	time.Sleep(3 * time.Second)
	check(s.b, filepath.WalkDir(s.Data, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "state.db" {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			bytes = info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return bytes
}

// watch runs load beside a client in another virtual host that confirms one message at a time. It
// reports that client's longest wait and the largest node's memory, and requires that there is no election.
// ownMiB is what the load's definitions may take on top of the bound.
func (s site) watch(ownMiB float64, load func()) {
	ch, term := s.channel("bystander"), s.cluster().Term
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length": 100})
	check(s.b, err)
	check(s.b, ch.Confirm(false))
	var reports []func(string, float64)
	for _, member := range s.members {
		reports = append(reports, member.watchMemory())
	}
	var longest time.Duration
	var confirming sync.WaitGroup
	stop := make(chan struct{})
	confirming.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(time.Millisecond):
			}
			began := time.Now()
			confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Body: []byte("hello")})
			if err != nil || !confirm.Wait() {
				s.b.Errorf("the bystander is refused: %v", err)
				return
			}
			longest = max(longest, time.Since(began))
		}
	})
	end := sync.OnceFunc(func() { close(stop); confirming.Wait() })
	defer end()
	began := time.Now()
	load()
	s.b.ReportMetric(time.Since(began).Seconds(), "s")
	time.Sleep(2 * time.Second) // for the checkpoints and the cleaning up that follow
	end()
	s.under(millis(longest), 250, "ms-bystander")
	for i, report := range reports {
		report([]string{"MiB", "MiB-follower"}[min(i, 1)], 256+ownMiB)
	}
	if now := s.cluster().Term; now != term {
		s.b.Errorf("the term has gone from %d to %d", term, now)
	}
}
