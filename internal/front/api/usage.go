package api

import (
	"context"
	"encoding/json"
	"math"
	"net"
	"os"
	"runtime"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/cloakroom-mq/cloakroom/cluster/diskwatch"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	// UsageService is the name under which peers reach [Server.ServeUsage].
	UsageService = "usage"
	// usagePatience is well within the 3 s for which Telegraf waits.
	usagePatience = time.Second
)

// A usage is what a node tells of its own process.
type usage struct {
	Resources view.Resources       `json:"resources"`
	Memory    view.Memory          `json:"memory"`
	Breakdown view.MemoryBreakdown `json:"breakdown"`
}

// ServeUsage answers the leader, and hangs up.
func (s *Server) ServeUsage(conn net.Conn) {
	defer conn.Close()
	if conn.SetDeadline(time.Now().Add(usagePatience)) == nil {
		_ = json.NewEncoder(conn).Encode(s.usage()) // the leader then shows the node without
	}
}

func (s *Server) usageOf(ctx context.Context, member string) (u usage, err error) {
	if member == s.config.Node.ID() {
		return s.usage(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, usagePatience)
	defer cancel()
	conn, err := s.config.Node.Dial(ctx, member, UsageService)
	if err != nil {
		return u, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = json.NewDecoder(conn).Decode(&u)
	return u, err
}

func (s *Server) usage() usage {
	memory := *s.memoryOf(s.config.Node.ID())
	return usage{s.resources(), memory, memoryBreakdown(memory)}
}

func (s *Server) resources() view.Resources {
	disk, _ := s.config.Disk.Reading()
	r := view.Resources{
		OSPid: strconv.Itoa(os.Getpid()), UptimeMillis: time.Since(s.startedAt).Milliseconds(), Processors: runtime.GOMAXPROCS(0),
		DiskFree: uint64(disk.Free), DiskTotal: uint64(disk.Total), DiskFreeLimit: uint64(disk.Limit), DiskFreeAlarm: disk.Level != diskwatch.Roomy,
		ProcUsed: uint64(runtime.NumGoroutine()), ProcTotal: math.MaxInt32, RunQueue: fromRuntime("/sched/goroutines/runnable:goroutines"),
		GCNum: fromRuntime("/gc/cycles/total:gc-cycles"), GCBytesReclaimed: fromRuntime("/gc/heap/frees:bytes"),
		RatesMode: ratesMode, BeingDrained: s.config.Draining(), Software: software,
		EnabledPlugins: []string{"rabbitmq_delayed_message_exchange", "rabbitmq_federation", "rabbitmq_management", "rabbitmq_prometheus", "rabbitmq_shovel"},
		Applications: []view.Application{
			{Name: "cloakroom", Description: view.ProductName, Version: s.config.Version},
			{Name: "rabbit", Description: "The API that Cloakroom follows", Version: view.RabbitMQVersion},
		},
	}
	r.FDUsed, r.FDTotal = descriptors()
	return r
}

// descriptors asks Prometheus's collector, which knows how on each system. Both are 0 where it does not.
func descriptors() (open, limit int64) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	families, _ := registry.Gather() // it returns what it could read
	for _, family := range families {
		value := int64(min(family.GetMetric()[0].GetGauge().GetValue(), math.MaxInt32)) // tools read 32 bits
		switch family.GetName() {
		case "process_open_fds":
			open = value
		case "process_max_fds":
			limit = value
		}
	}
	return open, limit
}

func memoryBreakdown(memory view.Memory) view.MemoryBreakdown {
	m := readRuntime("/memory/classes/total:bytes", "/memory/classes/heap/released:bytes",
		"/memory/classes/heap/objects:bytes", "/memory/classes/heap/stacks:bytes", "/memory/classes/heap/free:bytes", "/memory/classes/heap/unused:bytes")
	allocated, live, unused := m[0]-m[1], m[2]+m[3], m[4]+m[5]
	return view.MemoryBreakdown{
		OtherProc: live, OtherSystem: allocated - live - unused, AllocatedUnused: unused, Strategy: "rss",
		Total: view.MemoryTotals{RSS: uint64(memory.MemUsed), Allocated: allocated, InUse: allocated - unused},
	}
}

func fromRuntime(name string) uint64 { return readRuntime(name)[0] }

// readRuntime returns figures of one moment. One that this Go lacks is 0.
func readRuntime(names ...string) []uint64 {
	samples, values := make([]metrics.Sample, len(names)), make([]uint64, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for i, sample := range samples {
		if sample.Value.Kind() == metrics.KindUint64 {
			values[i] = sample.Value.Uint64()
		}
	}
	return values
}
