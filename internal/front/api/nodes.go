package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// ClusterName returns the name that an administrator has given the cluster, or else its id.
func ClusterName(m *state.Machine, node *cluster.Node) string {
	return cmp.Or(m.Setting(state.ClusterNameSetting), "cloakroom@"+node.ClusterID())
}

func (s *Server) survey(ctx context.Context) view.Cluster {
	status := s.config.Node.Status(ctx)
	c := view.Cluster{ID: status.Cluster, Node: status.Node, Leader: status.Leader.Address, Term: status.Term, Members: []view.Member{}}
	c.Level, c.Obstacle = status.Level, status.Obstacle
	for _, m := range status.Members {
		member := view.Member{
			ID: m.ID, Address: m.Address, Voter: m.Voter, Leader: m.ID == status.Leader.ID,
			Running: m.Err == nil, Applied: m.Applied, Lag: m.Lag, MissingPacks: m.Missing,
			BuildLevel: m.Level, Compared: m.Compared, Warnings: m.Warnings, Draining: m.Draining,
		}
		member.Memory = s.memoryOf(m.ID)
		if m.Err != nil {
			member.Error = m.Err.Error()
		}
		c.Members = append(c.Members, member)
	}
	return c
}

// memoryOf returns nil for another node, unless this one leads and has its report.
func (s *Server) memoryOf(id string) *view.Memory {
	r, heard := s.config.Disk.MemoryOf(id)
	if id == s.config.Node.ID() {
		r, _ = s.config.Memory.Reading()
	} else if !heard {
		return nil
	}
	return &view.Memory{MemUsed: r.Used, MemLimit: r.AlarmAt(), MemoryLimit: r.Limit, MemAlarm: r.Alarm}
}

func (s *Server) showCluster(c *Call) error {
	return Send(c, http.StatusOK, s.survey(c.Request.Context()))
}

func nodeName(address string) string { return "cloakroom@" + address }

func (s *Server) nodeName() string { return NodeName(s.config.Node) }

// NodeName returns what operators call a node.
func NodeName(node *cluster.Node) string {
	members := node.Members()
	if i := slices.IndexFunc(members, func(m cluster.Member) bool { return m.ID == node.ID() }); i >= 0 {
		return nodeName(members[i].Address)
	}
	return nodeName(node.Addr().String())
}

// nodes asks the members that run for their resources, all at once.
func (s *Server) nodes(ctx context.Context) []view.Node {
	status := s.survey(ctx)
	nodes := make([]view.Node, len(status.Members))
	var asking sync.WaitGroup
	for i, m := range status.Members {
		node := &nodes[i]
		*node = view.Node{Name: nodeName(m.Address), Type: "disc", Partitions: []string{}, Member: m, ClusterLevel: status.Level}
		if !m.Running {
			continue
		}
		asking.Go(func() {
			if u, err := s.usageOf(ctx, m.ID); err == nil {
				node.Resources, node.Memory, node.Breakdown = &u.Resources, &u.Memory, &u.Breakdown
			}
		})
	}
	asking.Wait()
	return nodes
}

// askedNodes has each node's breakdown of memory only if the query asks for it.
func (s *Server) askedNodes(c *Call) []view.Node {
	nodes := s.nodes(c.Request.Context())
	for i := range nodes {
		if !c.flag("memory") {
			nodes[i].Breakdown = nil
		}
	}
	return nodes
}

func (s *Server) listNodes(c *Call) error { return sendList(c, s.askedNodes(c), nil) }

func (c *Call) namedNode(nodes []view.Node) (view.Node, error) {
	name := c.path("name")
	if i := slices.IndexFunc(nodes, func(n view.Node) bool { return n.Name == name || n.ID == name }); i >= 0 {
		return nodes[i], nil
	}
	return view.Node{}, notFound("no node '%s'", name)
}

func (s *Server) showNode(c *Call) error {
	node, err := c.namedNode(s.askedNodes(c))
	return sendOne(c, node, err)
}

// showNodeMemory has null for a node that is down. After an error, Telegraf would not report that it is.
func (s *Server) showNodeMemory(c *Call) error {
	node, err := c.namedNode(s.nodes(c.Request.Context()))
	return sendOne(c, map[string]*view.MemoryBreakdown{"memory": node.Breakdown}, err)
}

func (s *Server) nodeAlarms(ctx context.Context) []view.Alarm {
	alarms := []view.Alarm{}
	for _, n := range s.nodes(ctx) {
		if n.Resources != nil && n.DiskFreeAlarm {
			alarms = append(alarms, view.Alarm{Node: n.Name, Resource: "disk"})
		}
		if n.Memory != nil && n.MemAlarm {
			alarms = append(alarms, view.Alarm{Node: n.Name, Resource: "memory"})
		}
	}
	return alarms
}

// endangeredQueues returns the first of the queues that the user may see. One log holds them all.
func endangeredQueues(c *Call) []view.EndangeredQueue {
	endangered := []view.EndangeredQueue{}
	o, err := c.operator()
	if err != nil {
		return endangered
	}
	queues, _ := o.Queues(admin.Everywhere) // the check has failed either way
	for _, q := range queues[:min(len(queues), maxPageSize)] {
		endangered = append(endangered, view.EndangeredQueue{
			Name: q.Name, VHost: q.VHost, Type: q.Type, ReadableName: fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.VHost),
		})
	}
	return endangered
}
