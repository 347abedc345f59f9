package bench

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

const stampBytes = 8

// bodies describes a run's messages: the time of sending, and then the same random bytes.
type bodies struct {
	template []byte
	table    *crc32.Table
	checksum uint32 // of all but the stamp
	epoch    time.Time
}

func newBodies(size int) bodies {
	b := bodies{template: make([]byte, size), table: crc32.MakeTable(crc32.Castagnoli), epoch: time.Now()}
	_, _ = rand.Read(b.template) // documented never to fail
	b.checksum = crc32.Checksum(b.template[stampBytes:], b.table)
	return b
}

func (b bodies) stamp(body []byte, now time.Time) {
	binary.BigEndian.PutUint64(body, uint64(now.Sub(b.epoch)))
}

// A sink checks and counts what one queue delivers. Its one handler owns the fields that are not atomic.
type sink struct {
	bodies    bodies
	timed     bool
	latencies []time.Duration
	damaged   int
	buffer    []byte

	received, expected atomic.Int64
	complete           chan struct{}
	finish             func()
}

func newSink(b bodies, timed bool) *sink {
	s := &sink{bodies: b, timed: timed, buffer: make([]byte, 256<<10), complete: make(chan struct{})}
	s.finish = sync.OnceFunc(func() { close(s.complete) })
	s.expected.Store(math.MaxInt64)
	return s
}

func (s *sink) take(ctx context.Context, body client.Data) {
	stamp, checksum, err := s.read(ctx, body)
	if err != nil || checksum != s.bodies.checksum {
		s.damaged++
	} else if s.timed {
		s.latencies = append(s.latencies, time.Since(s.bodies.epoch)-time.Duration(stamp))
	}
	if s.received.Add(1) >= s.expected.Load() {
		s.finish()
	}
}

func (s *sink) read(ctx context.Context, body client.Data) (stamp uint64, checksum uint32, err error) {
	if body.Claim() == "" {
		content, err := body.Bytes(ctx)
		if err != nil || len(content) < stampBytes {
			return 0, 0, io.ErrUnexpectedEOF
		}
		return binary.BigEndian.Uint64(content), crc32.Checksum(content[stampBytes:], s.bodies.table), nil
	}
	r, err := body.Open(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer r.Close()
	if err := binary.Read(r, binary.BigEndian, &stamp); err != nil {
		return 0, 0, err
	}
	hash := crc32.New(s.bodies.table)
	_, err = io.CopyBuffer(hash, r, s.buffer)
	return stamp, hash.Sum32(), err
}

// await returns once n messages have come.
func (s *sink) await(ctx context.Context, n int64) error {
	s.expected.Store(n)
	if s.received.Load() >= n {
		return nil
	}
	select {
	case <-s.complete:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%d of %d messages came: %w", s.received.Load(), n, context.Cause(ctx))
	}
}

// verdict is for after the consumer has stopped.
func (s *sink) verdict(sent int64) error {
	if received := s.received.Load(); received != sent || s.damaged > 0 {
		return fmt.Errorf("%d messages were sent and %d came, %d of them damaged", sent, received, s.damaged)
	}
	return nil
}
