package cluster

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
)

// A bell is a state machine that keeps nothing, and rings for each entry.
type bell chan struct{}

func (b bell) Apply(uint64, uint64, [][]byte) error { b <- struct{}{}; return nil }
func (bell) AppliedTerm() uint64                    { return 0 }
func (bell) FormatLevel() int                       { return 0 }
func (bell) Digests() map[uint64]uint64             { return nil }
func (bell) Applied() uint64                        { return 0 }
func (bell) Checkpoint() (uint64, error)            { return 0, nil }
func (bell) Restore(io.Reader) error                { return nil }
func (bell) Snapshot() (uint64, int64, io.ReadCloser, error) {
	return 0, 0, nil, io.ErrUnexpectedEOF
}

// BenchmarkCommit measures one entry's way from Append to Apply on a lone node.
func BenchmarkCommit(b *testing.B) {
	for _, commands := range []int{1, 32, 480} {
		b.Run(fmt.Sprintf("%dKiB", commands), func(b *testing.B) {
			s, applied := newSite(b), make(bell, 1)
			must(b, s.open())
			must(b, s.Start(applied))
			l, command := s.lead(), make([]byte, 1<<10)
			b.SetBytes(int64(commands * len(command)))
			b.ReportAllocs()
			for b.Loop() {
				for range commands {
					l.Append(command)
				}
				l.Commit()
				<-applied
			}
		})
	}
}

// BenchmarkStart measures the time from Open to leading, for a lone node in memory.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		n, err := Open(Config{Listener: netqueue.New(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1})})
		must(b, err)
		must(b, n.Start(make(bell)))
		_, err = n.Lead(b.Context())
		must(b, err)
		must(b, n.Close())
	}
}
