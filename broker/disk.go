package broker

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/cloakroom-mq/cloakroom/cluster/diskwatch"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

// watchDisks starts to measure every disk that the node writes to. The blobs may have one of their own.
func (n *node) watchDisks() *diskwatch.Watcher {
	c := n.config
	var dirs []string
	if !c.InMemory {
		dirs = []string{c.DataDir, filepath.Join(c.DataDir, "blobs")}
	}
	if store, ok := c.BlobStore.(fmt.Stringer); ok {
		if dir, ok := strings.CutPrefix(store.String(), "file://"); ok {
			dirs = append(dirs, dir)
		}
	}
	w := diskwatch.New(diskwatch.Config{Dirs: dirs, Limit: c.DiskFreeLimit, Unwritten: n.state.Unwritten, Release: n.state.ReleaseSpace, Memory: n.memory, Logger: c.Logger})
	n.tasks.Go(func() { w.Run(n.ctx) })
	n.accept(diskwatch.Service, func(conn net.Conn) { w.ServePeer(n.ctx, conn) })
	return w
}

// checkpointBytes keeps the log, whose file does not shrink, to a small share of a small disk. It
// returns 0, which stands for the default, for any other.
func checkpointBytes(dataDir string) int64 {
	const smallDiskBytes, share = 2 << 30, 64
	for dir := dataDir; dir != ""; dir = filepath.Dir(dir) { // it may not exist yet
		usage, err := disk.Usage(dir)
		if err == nil && usage.Total < smallDiskBytes {
			return int64(usage.Total / share)
		}
		if err == nil || dir == filepath.Dir(dir) {
			break
		}
	}
	return 0
}

func (n *node) diskRoom() leader.DiskRoom {
	r, _ := n.disks.Reading()
	return leader.DiskRoom{Free: r.Free, Limit: r.Limit}
}
