package memwatch

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"
)

const unlimited = math.MaxInt64

// SystemLimit returns the most memory that the process can have: the least of what the machine, its
// cgroups and its resource limits allow. It returns 0 if none of those is known.
func SystemLimit() int64 {
	limit := min(cgroupLimit(os.DirFS("/")), resourceLimit())
	if machine, err := mem.VirtualMemory(); err == nil && machine.Total > 0 {
		limit = min(limit, int64(machine.Total))
	}
	if limit == unlimited {
		return 0
	}
	return limit
}

// cgroupLimit reads the limits of the process's cgroup and of all above it, in either version. In a container
// the named folder may not exist, and the top of the mount is the container's own cgroup.
func cgroupLimit(root fs.FS) int64 {
	limit := int64(unlimited)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // other systems have none
	for line := range strings.Lines(string(memberships)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		} else if controllers != "" {
			continue
		}
		for dir := path.Join(mount, path.Clean("/"+group)); len(dir) >= len(mount); dir = path.Dir(dir) {
			for _, name := range files {
				text, _ := fs.ReadFile(root, path.Join(dir, name))
				if bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && bytes > 0 {
					limit = min(limit, bytes)
				}
			}
		}
	}
	return limit
}
