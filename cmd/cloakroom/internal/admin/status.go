package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type status struct {
	Wait bool `help:"Wait, for as long as --timeout, until a leader is serving."`
}

func (c *status) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	if c.Wait {
		if err := (awaitStartup{}).Run(ctx, b); err != nil {
			return err
		}
	}
	var all struct {
		*view.Overview
		Cluster view.Cluster `json:"cluster"`
	}
	// The node that is asked answers this itself, so the members show even when there is no leader.
	if err := b.Get(ctx, rest.Path("cluster"), &all.Cluster); err != nil {
		return err
	}
	var t cli.Table
	err := cli.Exitf(cli.Unreachable, "the cluster has no leader")
	if all.Cluster.Obstacle != "" {
		err = cli.Exitf(cli.Unreachable, "the cluster has no leader: %s", all.Cluster.Obstacle)
	}
	if all.Cluster.Leader != "" {
		if err = b.Get(ctx, rest.Path("overview"), &all.Overview); err == nil {
			addOverview(&t, all.Overview)
		}
	}
	for _, m := range all.Cluster.Members {
		text := m.Address + " " + describeMember(m)
		if m.Draining {
			text += ", and is draining"
		}
		t.Add("Node", text)
	}
	for _, m := range all.Cluster.Members {
		if m.Memory != nil {
			t.Add("Memory", m.Address+" "+describeMemory(m.Memory))
		}
	}
	return cmp.Or(env.Print(all, t), err)
}

func addOverview(t *cli.Table, o *view.Overview) {
	objects, rates := o.ObjectTotals, o.MessageStats
	t.Add("Broker", fmt.Sprintf("%s %s, %s", o.ProductName, o.ProductVersion, o.ClusterName))
	t.Add("Topology", counted(objects.Queues, "queue")+", "+counted(objects.Exchanges, "exchange"))
	t.Add("Clients", counted(objects.Connections, "connection")+", "+counted(objects.Channels, "channel")+", "+counted(objects.Consumers, "consumer"))
	t.Add("Messages", showDepth(o.QueueTotals.Depth))
	t.Add("Per second", fmt.Sprintf("%.0f published, %.0f delivered, %.0f acked", rates.PublishDetails.Rate, rates.DeliverGetDetails.Rate, rates.AckDetails.Rate))
	t.Add("Journals", fmt.Sprintf("%s, %s", counted(o.JournalEntries, "entry"), cli.Size(o.JournalBytes)))
	t.Add("Discards", showCounts(o.Discards))
	t.Add("Faults", showFaults(o.Faults))
}

func describeMemory(m *view.Memory) string {
	text := fmt.Sprint("uses ", cli.Size(m.MemUsed))
	if m.MemoryLimit > 0 {
		text += fmt.Sprint(" of ", cli.Size(m.MemoryLimit))
	}
	if m.MemAlarm {
		text += ", and has raised the alarm"
	}
	return text
}

func describeMember(m view.Member) string {
	switch {
	case m.Leader:
		return "leads"
	case !m.Running:
		return "is down: " + m.Error
	case !m.Voter:
		return "is catching up"
	}
	return fmt.Sprintf("follows, %s behind", counted(int64(m.Lag), "entry"))
}

type awaitStartup struct{}

func (awaitStartup) Run(ctx context.Context, b *remote.Broker) error {
	for start := time.Now(); ; {
		err := b.Get(ctx, "/readyz", nil)
		if cli.CodeOf(err) != cli.Unreachable || time.Since(start) > b.Timeout {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// ping needs no login, so it suits a container's health check.
type ping struct{}

func (ping) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Get(ctx, "/readyz", nil), "A leader is serving at %s.", b.Address)
}
