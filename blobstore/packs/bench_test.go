package packs

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// BenchmarkRoundTrip writes bodies in AMQP-sized frames to files, reads each back, and sweeps.
func BenchmarkRoundTrip(b *testing.B) {
	for _, c := range []struct{ size, inFlight int }{{4 << 10, 1}, {64 << 10, 128}, {1 << 20, 8}, {16 << 20, 2}} {
		for _, encrypted := range []bool{false, true} {
			b.Run(fmt.Sprintf("size=%d/encrypted=%t", c.size, encrypted), func(b *testing.B) {
				roundTrips(b, startLeader(b, fileConfig(b, encrypted)), noise(c.size), c.inFlight)
			})
		}
	}
}

func fileConfig(b *testing.B, encrypted bool) Config {
	store, err := blobstore.NewFile(b.TempDir())
	check(b, err)
	if !encrypted {
		return Config{Store: store, Tick: 100 * time.Millisecond}
	}
	text, err := blobstore.GenerateKey()
	check(b, err)
	keys, err := blobstore.ParseKeys(text)
	check(b, err)
	return Config{Store: blobstore.Encrypt(store, keys), PageBytes: blockSize, Tick: 100 * time.Millisecond}
}

func roundTrips(b *testing.B, n *node, body []byte, inFlight int) {
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	slots, sent := make(chan struct{}, inFlight), make(chan (<-chan outcome), inFlight)
	b.ResetTimer()
	go func() {
		defer close(sent)
		for range b.N {
			slots <- struct{}{}
			u := n.begin(len(body))
			for frame := range slices.Chunk(body, 128<<10-8) {
				_, _ = u.Write(frame) // a failure shows in the outcome
			}
			sent <- finish(u)
		}
	}()
	for done := range sent {
		o := <-done
		check(b, o.err)
		<-slots
		r, err := n.Open(b.Context(), claim.Blob{ID: o.id, Place: o.place})
		check(b, err)
		_, err = r.WriteTo(io.Discard)
		check(b, err)
		_ = r.Close()
		n.writer.Release(o.place.Pack)
		n.checkpoint()
	}
}
