package api

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// ClusterName returns the name that an administrator has given the cluster, or else its id.
func ClusterName(m *state.Machine, node *cluster.Node) string {
	m.Lock()
	name := m.Settings[state.ClusterNameSetting]
	m.Unlock()
	return cmp.Or(name, "cloakroom@"+node.ClusterID())
}

func (s *Server) survey(ctx context.Context) view.Cluster {
	status := s.config.Node.Status(ctx)
	c := view.Cluster{ID: status.Cluster, Node: status.Node, Leader: status.Leader.Address, Term: status.Term, Members: []view.Member{}}
	c.Level, c.Obstacle = status.Level, status.Obstacle
	for _, m := range status.Members {
		member := view.Member{
			ID: m.ID, Address: m.Address, Voter: m.Voter, Leader: m.ID == status.Leader.ID,
			Running: m.Err == nil, Applied: m.Applied, Lag: m.Lag, MissingPacks: m.Missing,
			BuildLevel: m.Level, Compared: m.Compared, Warnings: m.Warnings,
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

func (s *Server) nodeName() string {
	members := s.config.Node.Members()
	if i := slices.IndexFunc(members, func(m cluster.Member) bool { return m.ID == s.config.Node.ID() }); i >= 0 {
		return nodeName(members[i].Address)
	}
	return nodeName(s.config.Node.Addr().String())
}

func (s *Server) nodes(ctx context.Context) (nodes []view.Node) {
	status := s.survey(ctx)
	for _, m := range status.Members {
		node := view.Node{Name: nodeName(m.Address), Type: "disc", Partitions: []string{}, Member: m, ClusterLevel: status.Level}
		if m.ID == s.config.Node.ID() {
			node.Resources = s.resources()
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func (s *Server) resources() *view.Resources {
	disk, _ := s.config.Disk.Reading()
	return &view.Resources{
		OSPid: strconv.Itoa(os.Getpid()), UptimeMillis: time.Since(s.startedAt).Milliseconds(), Processors: runtime.GOMAXPROCS(0),
		DiskFreeAlarm: s.shortages().Disk != "",
		DiskFree:      uint64(disk.Free), DiskTotal: uint64(disk.Total), DiskFreeLimit: uint64(disk.Limit),
	}
}

func (s *Server) listNodes(c *Call) error { return sendList(c, s.nodes(c.Request.Context()), nil) }

func (s *Server) showNode(c *Call) error {
	name := c.path("name")
	return sendFirst(c, s.nodes(c.Request.Context()), nil, func(n view.Node) bool { return n.Name == name || n.ID == name }, notFound("no node '%s'", name))
}
