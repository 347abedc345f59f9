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

// Memory is a node's anonymous memory, in bytes.
type Memory struct {
	MemUsed int64 `json:"mem_used"`
	// MemLimit is where the alarm begins, as in RabbitMQ: most of MemoryLimit. Both are 0 if no limit is known.
	MemLimit    int64 `json:"mem_limit"`
	MemoryLimit int64 `json:"memory_limit"`
	MemAlarm    bool  `json:"mem_alarm"`
}

// A Node is a member in RabbitMQ's form. Only the node that answers, the leader, has Resources.
type Node struct {
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	Partitions []string `json:"partitions"`
	// ClusterLevel is the Level of the Cluster.
	ClusterLevel int `json:"cluster_level"`
	Member
	*Resources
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
}

// Health is the answer of a health check. Status is "ok" or "failed".
type Health struct {
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
}
