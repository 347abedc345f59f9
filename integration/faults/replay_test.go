package faults

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// After an upgrade, one member has an entry's records as the old release wrote them, and another applies
// that entry with this build. They compare their states, so both must have the same bytes. If this fails,
// look for a new field that is stored while it is zero, or a change to apply that no level gates.
func TestAnEarlierReleasesLogAppliesToTheVeryRecordsThatItStored(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/*.zip")
	for _, fixture := range fixtures {
		dir, _ := unpack(t, fixture)
		stored, err := state.Inspect(filepath.Join(dir, state.FileName))
		check(t, err)
		storedIndex, want, err := stored.Digest()
		check(t, err)
		check(t, stored.Close())

		replayed, err := state.Open("")
		check(t, err)
		peers, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		node, err := cluster.Open(cluster.Config{Listener: peers, Dir: dir, Level: int(state.BuildLevel)})
		check(t, err)
		check(t, node.Start(upTo{leader.NewReplica(replayed), storedIndex}))
		_, err = node.Lead(t.Context())
		check(t, err)
		check(t, node.Close())
		index, got, err := replayed.Digest()
		check(t, err)
		check(t, replayed.Close())
		if index != storedIndex || got != want {
			t.Errorf("%s: the log gives the digest %x after entry %d, and the state has %x after entry %d", fixture, got, index, want, storedIndex)
		}
	}
}

// upTo leaves out the entries that came after a checkpoint.
type upTo struct {
	*leader.Replica
	last uint64
}

func (m upTo) Apply(index, term uint64, commands [][]byte) error {
	if index > m.last {
		return nil
	}
	return m.Replica.Apply(index, term, commands)
}
