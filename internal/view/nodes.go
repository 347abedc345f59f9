package view

// A Cluster is the cluster as the node that was asked sees it.
type Cluster struct {
	ID   string `json:"id"`
	Node string `json:"node"`
	// Leader is an address, and empty if there is no leader.
	Leader string `json:"leader"`
	// Obstacle says why there is none, if more is known than that a majority is lacking.
	Obstacle string `json:"obstacle,omitempty"`
	Term     uint64 `json:"term"`
	// Level is the format level that the cluster uses.
	Level   int      `json:"level"`
	Members []Member `json:"members"`
}

// A Member is one node of the cluster.
type Member struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
	Leader  bool   `json:"leader"`
	// Draining means that the node takes no new clients, and leads only if no other can.
	Draining bool `json:"draining"`
	// Running is false if the node did not answer. Error then says why.
	Running bool   `json:"running"`
	Error   string `json:"error,omitempty"`
	Applied uint64 `json:"applied"`
	// Lag counts the log entries that the node has yet to apply.
	Lag          uint64 `json:"lag"`
	MissingPacks int    `json:"missing_packs"`
	// BuildLevel is the highest format level that the node's build knows.
	BuildLevel int `json:"build_level"`
	// Compared is the last entry after which the node found its state to be the cluster's.
	Compared uint64   `json:"compared"`
	Warnings []string `json:"warnings,omitempty"`
	// Memory is known to the node itself, and for a voter to the leader.
	*Memory
}

// A Drain is how far the node that was asked has got with draining.
type Drain struct {
	Draining bool `json:"draining"`
	// Held counts the messages that its clients have yet to settle. It is absent unless the node is
	// draining, and while a leader has yet to say.
	Held *int `json:"held,omitempty"`
	// Drained means that Held is 0, and will stay so.
	Drained bool `json:"drained"`
	// Leader means that the node leads. One that drains does so only if no other voter can.
	Leader bool `json:"leader"`
}

// Memory is a node's anonymous memory, in bytes.
type Memory struct {
	MemUsed int64 `json:"mem_used"`
	// MemLimit is where the alarm begins, as in RabbitMQ: most of MemoryLimit. Both are 0 if no limit is known.
	MemLimit    int64 `json:"mem_limit"`
	MemoryLimit int64 `json:"memory_limit"`
	MemAlarm    bool  `json:"mem_alarm"`
}

// A Node is a member in RabbitMQ's form. One that does not answer has no Resources.
type Node struct {
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	Partitions []string `json:"partitions"`
	// ClusterLevel is the Level of the Cluster.
	ClusterLevel int `json:"cluster_level"`
	Member
	*Resources
	// Breakdown is there if the query has "memory".
	Breakdown *MemoryBreakdown `json:"memory,omitempty"`
}

// Resources is what a node's process uses.
type Resources struct {
	OSPid         string `json:"os_pid"`
	UptimeMillis  int64  `json:"uptime"`
	Processors    int    `json:"processors"`
	DiskFree      uint64 `json:"disk_free"`
	DiskTotal     uint64 `json:"disk_total"`
	DiskFreeLimit uint64 `json:"disk_free_limit"`
	DiskFreeAlarm bool   `json:"disk_free_alarm"`
	FDUsed        int64  `json:"fd_used"`
	FDTotal       int64  `json:"fd_total"`
	// ProcUsed counts goroutines, and RunQueue those that wait for a processor. They have no limit, so ProcTotal is the largest that tools can read.
	ProcUsed         uint64 `json:"proc_used"`
	ProcTotal        uint64 `json:"proc_total"`
	RunQueue         uint64 `json:"run_queue"`
	GCNum            uint64 `json:"gc_num"`
	GCBytesReclaimed uint64 `json:"gc_bytes_reclaimed"`
	RatesMode        string `json:"rates_mode"`
	BeingDrained     bool   `json:"being_drained"`
	// EnabledPlugins names those of RabbitMQ whose work is built in.
	EnabledPlugins []string      `json:"enabled_plugins"`
	Applications   []Application `json:"applications"`
	Software
}

// An Application is a part of a node's software. Older tools find the API's version in the one named "rabbit".
type Application struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Version     string `json:"version"`
}

// A MemoryBreakdown is the Go runtime's memory under the names of Erlang's.
type MemoryBreakdown struct {
	// OtherProc is the heap and the stacks, and OtherSystem the runtime's own tables.
	OtherProc       uint64       `json:"other_proc"`
	OtherSystem     uint64       `json:"other_system"`
	AllocatedUnused uint64       `json:"allocated_unused"`
	Strategy        string       `json:"strategy"`
	Total           MemoryTotals `json:"total"`

	// Go does not tell these apart, and tools insist on them. They are 0.
	ConnectionReaders             uint64 `json:"connection_readers"`
	ConnectionWriters             uint64 `json:"connection_writers"`
	ConnectionChannels            uint64 `json:"connection_channels"`
	ConnectionOther               uint64 `json:"connection_other"`
	QueueProcs                    uint64 `json:"queue_procs"`
	QuorumQueueProcs              uint64 `json:"quorum_queue_procs"`
	StreamQueueProcs              uint64 `json:"stream_queue_procs"`
	StreamQueueReplicaReaderProcs uint64 `json:"stream_queue_replica_reader_procs"`
	StreamQueueCoordinatorProcs   uint64 `json:"stream_queue_coordinator_procs"`
	Plugins                       uint64 `json:"plugins"`
	MetadataStore                 uint64 `json:"metadata_store"`
	MetadataStoreETS              uint64 `json:"metadata_store_ets"`
	Metrics                       uint64 `json:"metrics"`
	MgmtDB                        uint64 `json:"mgmt_db"`
	Mnesia                        uint64 `json:"mnesia"`
	QuorumETS                     uint64 `json:"quorum_ets"`
	OtherETS                      uint64 `json:"other_ets"`
	Binary                        uint64 `json:"binary"`
	MsgIndex                      uint64 `json:"msg_index"`
	Code                          uint64 `json:"code"`
	Atom                          uint64 `json:"atom"`
	ReservedUnallocated           uint64 `json:"reserved_unallocated"`
}

// MemoryTotals measures a node's memory in three ways.
type MemoryTotals struct {
	// RSS is MemUsed. It leaves out the pages of mapped files, which the system takes back at will.
	RSS       uint64 `json:"rss"`
	Allocated uint64 `json:"allocated"`
	InUse     uint64 `json:"erlang"`
}

// Health is the answer of a health check. Status is "ok" or "failed".
type Health struct {
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
	// RabbitMQ's tools tell by these which check has failed.
	Alarms []Alarm           `json:"alarms,omitzero"`
	Queues []EndangeredQueue `json:"queues,omitzero"`
}

// An Alarm is a node's shortage of "disk" or "memory".
type Alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

// An EndangeredQueue would be out of service if one more node stopped.
type EndangeredQueue struct {
	Name         string `json:"name"`
	ReadableName string `json:"readable_name"`
	VHost        string `json:"virtual_host"`
	Type         string `json:"type"`
}
