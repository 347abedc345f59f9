package backup

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

var errDeposed = errors.New("the node has stopped leading: take the backup again")

// A Source is a node that leads.
type Source struct {
	State *state.Machine
	Packs *packs.Manager
	// Keys are those of its blob store, or nil.
	Keys             *blobstore.Keys
	Cluster, Release string
	// Deposed is closed when it stops leading. Another leader's sweeper knows nothing of its pins.
	Deposed <-chan struct{}
}

// A Backup holds a state and its packs until it is closed. It belongs to one goroutine.
type Backup struct {
	Manifest

	source Source
	state  *state.Backup
	held   []claim.Pack
}

// Begin fixes the contents of a backup: all that the node has applied.
func (s Source) Begin() (*Backup, error) {
	pinned, err := s.State.Backup(s.Packs.Pin)
	if err != nil {
		return nil, err
	}
	b := &Backup{source: s, state: pinned, held: pinned.Packs, Manifest: Manifest{
		Cluster: s.Cluster, TakenAt: time.Now().UTC().Truncate(time.Millisecond), Release: s.Release,
		Index: pinned.Index, Term: pinned.Term, Packs: len(pinned.Packs), Bytes: pinned.Bytes,
	}}
	for _, pack := range b.held {
		b.Bytes += pack.Size
	}
	if s.Keys != nil {
		b.Keys = s.Keys.Newest().IDs()
	}
	return b, nil
}

// Close lets go of what has not been written.
func (b *Backup) Close() {
	b.state.Close()
	for _, pack := range b.held {
		b.source.Packs.Unpin(pack.ID)
	}
	b.held = nil
}

// Stream writes the backup, once. If it fails, the stream says why.
func (b *Backup) Stream(ctx context.Context, w io.Writer) error {
	out := newFrameWriter(w)
	err := b.stream(ctx, out)
	if err != nil && out.frame(frameFailure, fmt.Appendf(nil, "%.4000s", err.Error())) == nil {
		_ = out.out.Flush() // err is the one to report
	}
	return err
}

func (b *Backup) stream(ctx context.Context, out *frameWriter) error {
	if err := writeJSON(out, frameManifest, b.Manifest); err != nil {
		return err
	}
	if err := b.state.Stream(out); err != nil {
		return err
	}
	b.state.Close()
	if err := out.frame(frameCommit, nil); err != nil {
		return err
	}
	var summary Summary
	for ; len(b.held) > 0; b.held = b.held[1:] {
		id := b.held[0].ID
		var dst blobstore.Store = packSink{out: out, id: id}
		if b.source.Keys != nil {
			dst = blobstore.Encrypt(dst, b.source.Keys)
		}
		err := b.source.Packs.Export(ctx, id, dst)
		switch {
		case err == nil:
		case b.source.deposed():
			return errDeposed
		case errors.Is(err, packs.ErrDamaged):
			summary.Damaged++
		case errors.Is(err, packs.ErrMissing):
			summary.Missing++
		default:
			return fmt.Errorf("%s: %w", packs.Name(b.Cluster, id), err)
		}
		b.source.Packs.Unpin(id)
	}
	return writeJSON(out, frameSummary, summary)
}

func (s Source) deposed() bool {
	select {
	case <-s.Deposed:
		return true
	default:
		return false
	}
}

// A packSink is a store in which one pack can be created, and nothing else done.
type packSink struct {
	blobstore.Store
	out *frameWriter
	id  claim.PackID
}

func (s packSink) Create(context.Context, string, int64) (blobstore.Writer, error) {
	name := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, s.id.Term), s.id.Seq)
	return &packWriter{frameWriter: s.out}, s.out.frame(framePack, name)
}

type packWriter struct {
	*frameWriter
	ended bool
}

func (w *packWriter) Commit() error {
	w.ended = true
	return w.frame(frameCommit, nil)
}

func (w *packWriter) Abort() {
	if !w.ended {
		w.ended = true
		_ = w.frame(frameAbort, nil) // the next frame meets the same error
	}
}
