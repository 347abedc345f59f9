package diskwatch

import (
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/cloakroom-mq/cloakroom/cluster"
)

func TestALevelRisesAtOnceAndFallsOnlyWellAboveTheLimit(t *testing.T) {
	level := Roomy
	for _, step := range []struct {
		freeMiB uint64
		want    Level
	}{{64, Roomy}, {63, Low}, {70, Low}, {72, Roomy}, {65, Roomy}, {3, Full}, {30, Full}, {71, Full}, {72, Roomy}} {
		if level = judge(&disk.UsageStat{Total: 256 << 20, Free: step.freeMiB << 20}, 0, level).Level; level != step.want {
			t.Fatalf("with %d of 256 MiB free the level is %d, want %d", step.freeMiB, level, step.want)
		}
	}
}

func TestADiskWithRoomButNoFilesLeftIsLow(t *testing.T) {
	r := judge(&disk.UsageStat{Total: 1 << 40, Free: 1 << 39, InodesTotal: 1000, InodesFree: 3}, 0, Roomy)
	if r.Level != Low || r.Limit != 512<<20 {
		t.Errorf("the reading is %+v", r)
	}
}

func TestWhoseDiskBlocksTheCluster(t *testing.T) {
	// A letter for each voter, of which a leads: Roomy, Low, Full or silent.
	for disks, want := range map[string]struct {
		blames    string
		stepAside bool
	}{
		"R": {}, "RRR": {}, "RR-": {}, "RRF": {}, "RRRFF": {},
		"L": {blames: "low"}, "F": {blames: "low"},
		"LRR": {blames: "node a"}, "RRL": {blames: "node c"}, "R-F": {blames: "node c"}, "RFF": {blames: "node b"},
		"RRRFL": {blames: "node e"}, "FR-": {blames: "node a"}, "FRR": {"node a", true},
	} {
		var voters []cluster.Member
		readings := map[string]Reading{}
		for i, letter := range disks {
			id := string(rune('a' + i))
			if voters = append(voters, cluster.Member{ID: id, Address: id}); letter != '-' {
				readings[id] = Reading{Level: Level(strings.IndexRune("RLF", letter))}
			}
		}
		reason, stepAside := verdict("a", voters, readings)
		if !strings.HasPrefix(reason, want.blames) || (reason == "") != (want.blames == "") || stepAside != want.stepAside {
			t.Errorf("%s: reason %q, stepAside %t; want %+v", disks, reason, stepAside, want)
		}
	}
}
