package api

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// The series of /metrics. docs/monitoring.md lists them.

func (s *Server) measureNode(ctx context.Context, p *scrape) error {
	p.series("build_info", "Always 1.", "version")(1, s.config.Version)
	status, resources := s.survey(ctx), s.resources()
	p.one("leader", "Whether this node is serving as the leader.", oneIf(s.config.Admin() != nil))
	p.one("has_leader", "Whether this node knows of a leader.", oneIf(status.Leader != ""))
	p.one("draining", "Whether this node is draining.", oneIf(s.config.Draining()))
	p.one("term", "The Raft term. It rises with each election.", int64(status.Term))
	up := p.series("member_up", "Whether a member answers this node.", "address")
	lag := p.series("member_lag_entries", "Log entries that a member has yet to apply.", "address")
	for _, m := range status.Members {
		up(float64(oneIf(m.Running)), m.Address)
		lag(float64(m.Lag), m.Address)
	}
	p.measureReplicas(status)
	p.measureIssuer(s.Issuer())
	p.one("alarm", "Whether publishers are blocked. Only the leader knows.", oneIf(s.alarm() != ""))
	memory, _ := s.config.Memory.Reading()
	p.one("memory_used_bytes", "Anonymous memory of this node's process.", memory.Used)
	p.one("memory_alarm", "Whether this node is low on memory.", oneIf(memory.Alarm))
	if memory.Limit > 0 {
		p.one("memory_limit_bytes", "The memory limit. The alarm begins at 80% of it.", memory.Limit)
	}
	p.one("log_lines_dropped_total", "Log lines that were dropped because the log was not read fast enough.", s.config.DroppedLogLines())
	if resources.DiskTotal > 0 {
		p.one("disk_free_bytes", "Free space in the data directory's file system.", int64(resources.DiskFree))
		p.one("disk_size_bytes", "Size of the data directory's file system.", int64(resources.DiskTotal))
		p.one("disk_free_limit_bytes", "The free space below which publishers are blocked.", int64(resources.DiskFreeLimit))
	}
	if at := s.certificateExpiry(); !at.IsZero() {
		p.one("certificate_expiry_timestamp_seconds", "When the port's certificate expires.", at.Unix())
	}
	if manager := s.config.Packs(); manager != nil {
		stats := manager.Stats()
		p.one("packs_missing", "Live packs that this node lacks.", stats.Missing)
		p.one("packs_damaged_total", "Times that this node found a pack damaged.", stats.Damaged)
		p.one("packs_healed_total", "Damaged packs that this node replaced from a peer.", stats.Healed)
	}
	usage, err := s.measureBlobs()
	p.one("blobs", "Live blobs.", usage.Blobs)
	p.one("blob_bytes", "Size of the live blobs.", usage.Bytes)
	p.one("blob_stored_bytes", "Size of the packs that hold them.", usage.StoredBytes)
	return err
}

func (p *scrape) measureBroker(o admin.Operator, t *view.Totals) error {
	waits, err := o.ConfirmLatency()
	if err != nil {
		return err
	}
	p.one("connections", "Open AMQP connections.", int64(t.ObjectTotals.Connections))
	p.one("channels", "Open channels.", int64(t.ObjectTotals.Channels))
	p.one("consumers", "Consumers of queues.", int64(t.ObjectTotals.Consumers))
	p.one("queues", "Queues.", int64(t.ObjectTotals.Queues))
	p.one("exchanges", "Exchanges.", int64(t.ObjectTotals.Exchanges))
	p.one("journal_entries", "Entries in all journals.", t.JournalEntries)
	p.one("journal_bytes", "Size of their envelopes and inline bodies.", t.JournalBytes)
	stats := &t.MessageStats
	p.one("messages_published_total", "Messages taken from publishers.", stats.Publish)
	p.one("messages_confirmed_total", "Confirms sent to publishers.", stats.Confirm)
	p.one("messages_returned_total", "Unroutable messages returned to publishers.", stats.ReturnUnroutable)
	p.one("messages_delivered_total", "Deliveries from queues.", stats.Deliver)
	p.one("messages_redelivered_total", "Deliveries flagged as redelivered.", stats.Redeliver)
	p.one("messages_acked_total", "Messages consumed.", stats.Ack)
	p.one("messages_dead_lettered_total", "Messages passed to a dead-letter exchange.", stats.DeadLetter)
	p.one("messages_parked_total", "Messages moved to an error queue.", stats.Park)
	p.one("messages_unroutable_total", "Messages that reached no queue, whether returned, kept or discarded.", t.Unroutable)
	p.one("alternate_loops_total", "Times that a message met a loop of alternates.", t.Loops)
	p.one("missing_alternates_total", "Times that a message met an alternate that does not exist.", t.MissingAlternates)
	discarded := p.series("messages_discarded_total", "Messages that are gone without having been consumed or passed on.", "reason")
	for reason, count := range t.Discards {
		discarded(float64(count), reason)
	}
	var count uint64
	buckets := map[float64]uint64{}
	for i, n := range waits.Counts {
		count += n
		if i < len(session.LatencyBuckets) {
			buckets[session.LatencyBuckets[i]] = count
		}
	}
	desc := prometheus.NewDesc("cloakroom_confirm_seconds", "Time from the end of a publish to its confirm, for one publish at a time on each channel.", nil, nil)
	p.metrics = append(p.metrics, prometheus.MustNewConstHistogram(desc, count, waits.Seconds, buckets))
	return nil
}

func (p *scrape) measureQueues(o admin.Operator, queues []view.Queue) error {
	journals, err := o.Journals(admin.Everywhere)
	now := o.Now()
	perQueue := func(name, help string, value func(*view.Queue) int64) {
		add := p.series("queue_"+name, help, "vhost", "queue")
		for i := range queues {
			add(float64(value(&queues[i])), queues[i].VHost, queues[i].Name)
		}
	}
	perQueue("messages_ready", "Messages that wait for a consumer.", func(q *view.Queue) int64 { return q.MessagesReady })
	perQueue("messages_unacked", "Messages that are out with consumers.", func(q *view.Queue) int64 { return q.MessagesUnacknowledged })
	perQueue("messages_deferred", "Messages that are not due yet.", func(q *view.Queue) int64 { return q.MessagesDeferred })
	perQueue("bytes", "Size of the bodies of all its messages.", func(q *view.Queue) int64 { return q.MessageBytes })
	perQueue("consumers", "Consumers.", func(q *view.Queue) int64 { return int64(q.Consumers) })
	perQueue("paused", "Whether its deliveries have been stopped.", func(q *view.Queue) int64 { return oneIf(q.Paused) })
	perQueue("oldest_message_age_seconds", "Time since the oldest ready or unacknowledged message became due.", func(q *view.Queue) int64 {
		return max(0, now-cmp.Or(q.OldestMessageAt, now)) / 1000
	})
	perQueue("published_total", "Messages published into the queue.", func(q *view.Queue) int64 { return q.MessageStats.Publish })
	perQueue("acked_total", "Messages consumed from the queue.", func(q *view.Queue) int64 { return q.MessageStats.Ack })
	entries := p.series("queue_journal_entries", "Entries in the queue's journal.", "vhost", "queue")
	size := p.series("queue_journal_bytes", "Size of their envelopes and inline bodies.", "vhost", "queue")
	blobs := p.series("queue_journal_blob_bytes", "Size of the blobs that they keep alive.", "vhost", "queue")
	for _, j := range journals {
		entries(float64(j.Entries), j.VHost, j.Queue)
		size(float64(j.Bytes), j.VHost, j.Queue)
		blobs(float64(j.BlobBytes), j.VHost, j.Queue)
	}
	p.measureCursors(journals)
	p.measureGroups(queues)
	return err
}

func (p *scrape) measureCursors(journals []view.Journal) {
	perCursor := func(name, help string, value func(view.Cursor) int64) {
		add := p.series("queue_journal_cursor_"+name, help, "vhost", "queue", "cursor")
		for _, j := range journals {
			for _, c := range j.CursorDetails {
				add(float64(value(c)), j.VHost, j.Queue, c.Name)
			}
		}
	}
	perCursor("lag", "Entries that a cursor has yet to pass.", func(c view.Cursor) int64 { return c.Lag })
	perCursor("missed_total", "Entries that retention removed before the cursor had passed them.", func(c view.Cursor) int64 { return c.Missed })
	perCursor("missed_bodies_total", "Entries that lost their blobs before the cursor had passed them.", func(c view.Cursor) int64 { return c.MissedBodies })
}

func (p *scrape) measureProblems(o admin.Operator) error {
	problems, err := o.Problems(admin.Everywhere)
	var holes int64
	add := p.series("queue_problem_messages", "Messages that are parked, held for 30 minutes, or redelivered 20 times.", "vhost", "queue", "problem")
	for _, problem := range problems {
		switch problem.Problem {
		case view.ProblemParked, view.ProblemHeld, view.ProblemRedelivered:
			add(float64(problem.Count), problem.VHost, problem.Name, problem.Problem)
		case view.ProblemUnroutable, view.ProblemCursorOvertaken, view.ProblemPaused, view.ProblemScheduleStopped, view.ProblemNearLimit:
		case view.ProblemLinkDown, view.ProblemLinkRefused, view.ProblemLinkPaused, view.ProblemMissingUpstream:
		default:
			holes++
		}
	}
	p.one("topology_holes", "Places in the topology where a message can be lost.", holes)
	return err
}

// measureReplicas adds the series on format levels and on the comparison of states.
func (p *scrape) measureReplicas(status view.Cluster) {
	p.one("format_level", "The format level that the cluster uses.", int64(status.Level))
	level := p.series("member_build_level", "The highest format level that a member's build knows.", "address")
	compared := p.series("member_compared_entry", "The last log entry after which a member found its state to be the cluster's.", "address")
	warnings := p.series("member_warnings", "How many warnings `cloakroom cluster status` has about a member.", "address")
	for _, m := range status.Members {
		if m.Running {
			level(float64(m.BuildLevel), m.Address)
			compared(float64(m.Compared), m.Address)
			warnings(float64(len(m.Warnings)), m.Address)
		}
	}
}
