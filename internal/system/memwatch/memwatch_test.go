package memwatch

import (
	"testing"
	"testing/fstest"
)

func TestTheLeastLimitOfACgroupAndThoseAboveItCounts(t *testing.T) {
	for name, c := range map[string]struct {
		membership string
		files      map[string]string
		want       int64
	}{
		"none":           {"0::/\n", map[string]string{"memory.max": "max\n"}, unlimited},
		"a container":    {"0::/\n", map[string]string{"memory.max": "500\n"}, 500},
		"a parent's":     {"0::/a/b\n", map[string]string{"a/b/memory.max": "900", "a/memory.max": "700", "c/memory.max": "1"}, 700},
		"a throttle":     {"0::/a\n", map[string]string{"a/memory.max": "900", "a/memory.high": "800"}, 800},
		"version 1":      {"5:cpu:/c\n4:memory:/a\n0::/\n", map[string]string{"memory/a/memory.limit_in_bytes": "600", "memory/c/memory.limit_in_bytes": "1"}, 600},
		"a host's path":  {"4:memory:/docker/id\n", map[string]string{"memory/memory.limit_in_bytes": "400"}, 400},
		"a path outside": {"0::/../../x\n", map[string]string{"memory.max": "300"}, 300},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.membership)}}
		for path, text := range c.files {
			root["sys/fs/cgroup/"+path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestGarbageRaisesNoAlarmAndAnAlarmDoesNotFlicker(t *testing.T) {
	for _, c := range []struct {
		used, garbage int64
		was, want     bool
	}{
		{79, 0, false, false}, {80, 0, false, true}, {90, 40, false, false}, {95, 40, false, true},
		{76, 0, true, true}, {90, 40, true, true}, {74, 0, true, false},
	} {
		if got := judge(Reading{Used: c.used, Limit: 100}, c.garbage, c.was); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
