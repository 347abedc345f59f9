package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type clusterCommands struct {
	Cluster struct {
		Status  clusterStatus  `cmd:"" help:"Show each member's role, lag, missing packs and format level."`
		Drain   clusterDrain   `cmd:"" help:"Have the node at --url hand over and take no new clients or deliveries, and wait until its consumers hold nothing."`
		Resume  clusterResume  `cmd:"" help:"Put the drained node at --url back into service."`
		Remove  clusterRemove  `cmd:"" help:"Take a member out of the cluster."`
		Recover clusterRecover `cmd:"" help:"Make a stopped node a cluster of one, after a majority is lost for good."`
	} `cmd:"" help:"Show and change the members of a cluster."`
}

type clusterStatus struct{}

func (clusterStatus) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var status view.Cluster
	if err := b.Get(ctx, rest.Path("cluster"), &status); err != nil {
		return err
	}
	table := cli.NewTable("ID", "ADDRESS", "ROLE", "LAG", "MISSING PACKS", "LEVEL", "BUILD LEVEL")
	for _, m := range status.Members {
		if m.Running {
			table.Add(m.ID, m.Address, roleOf(m), m.Lag, m.MissingPacks, status.Level, m.BuildLevel)
		} else {
			table.Add(m.ID, m.Address, "unreachable", "", "", "", "")
			env.Warn("%s does not answer: %s", m.Address, m.Error)
		}
		for _, warning := range m.Warnings {
			env.Warn("%s: %s", m.Address, warning)
		}
	}
	if err := env.Print(status, table); err != nil || status.Leader != "" {
		return err
	}
	return cli.Exitf(cli.Unreachable, "this node knows of no leader: %s",
		cmp.Or(status.Obstacle, "a majority of the voters must be up and reach each other"))
}

func roleOf(m view.Member) string {
	role := "learner"
	switch {
	case m.Leader:
		role = "leader"
	case m.Voter:
		role = "follower"
	}
	if m.Draining {
		return role + ",draining"
	}
	return role
}

type clusterRemove struct {
	Member string `arg:"" help:"The member's id or address. It may be dead, or the leader."`
}

func (c *clusterRemove) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	if err := b.Delete(ctx, rest.Path("cluster", "members", c.Member)); err != nil {
		return err
	}
	env.Done("removed %s from the cluster", c.Member)
	return nil
}

type clusterRecover struct {
	Data string `env:"CLOAKROOM_DATA" default:"./cloakroom-data" placeholder:"DIR" help:"The data directory of the stopped node that survived."`
	Yes  bool   `help:"Accept the loss of whatever had not reached this node."`
}

func (c *clusterRecover) Run(env *cli.Env) error {
	if !c.Yes {
		return cli.Exitf(cli.Usage, "this loses whatever had not reached the node in %s, confirmed or not. "+
			"If the other nodes' data still exists, start them instead; if not, add --yes", c.Data)
	}
	if err := cluster.Recover(c.Data); errors.Is(err, cluster.ErrLocked) {
		return cli.Exitf(cli.Rejected, "the node in %s is running: stop it first", c.Data)
	} else if err != nil {
		return err
	}
	env.Done("the node in %s is now a cluster of one: start it, then let the others join with new data directories. "+
		"Keep their old ones, if there are any: those may hold confirmed messages that never reached this node", c.Data)
	return nil
}
