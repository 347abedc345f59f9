package blobhome

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
)

const parallelCopies = 4

// A Move takes a stopped node's packs to another store, or rewrites them where they are.
// Afterwards they are all encrypted with the newest of Keys, or not at all.
type Move struct {
	// Dir is the data directory, whose lock the caller holds.
	Dir string
	// From and To are shared stores, or nil for the one in Dir. They may be the same.
	From, To blobstore.Store
	Keys     *blobstore.Keys
	// Decrypt uses Keys only to read.
	Decrypt bool
	// Keep leaves the packs in From as well.
	Keep bool
	// AcceptDamage copies what can be read of a damaged pack. Without it, such a pack stops the move.
	AcceptDamage bool
	// Progress, if set, is told the stored bytes done and in all. Calls do not overlap.
	Progress func(done, total int64)
}

// Moved counts the packs of a move.
type Moved struct {
	Copied  int `json:"copied"`
	Skipped int `json:"skipped"` // were there already
	Damaged int `json:"damaged"`
	// NewlyEncrypted says that the node ran without a key before, and so may have stored bodies inline.
	NewlyEncrypted bool `json:"newly_encrypted"`
	// Kept says that the packs stay in From until the node that led last has moved too.
	Kept bool `json:"kept,omitempty"`
}

// Run carries out the move. If it is interrupted, running it again goes on from there.
func (mv Move) Run(ctx context.Context) (Moved, error) {
	noRoom := func() int64 { return 0 } // which frees the spare files that a crash has left
	from, err := open(ctx, Config{Dir: mv.Dir, Shared: mv.From, Keys: mv.Keys, Room: noRoom})
	if err != nil {
		return Moved{}, err
	}
	defer from.Close()
	target := Config{Dir: mv.Dir, Shared: mv.To}
	if mv.Keys != nil && !mv.Decrypt {
		target.Keys = mv.Keys.Newest()
	}
	to, err := open(ctx, target)
	if err != nil {
		return Moved{}, err
	}
	defer to.Close()
	m := &mover{Move: mv, from: from, to: to, was: from.record}
	err = m.run(ctx)
	return m.moved, err
}

type mover struct {
	Move
	from, to *Home
	was      record
	// wary says that To may hold what another node has salvaged of a pack that is sound here.
	wary bool
	// latest is the last of From's stamps. unproven says that this node does not know it.
	latest   stamp
	stamps   []uint64
	unproven bool

	mu          sync.Mutex // guards what follows
	moved       Moved
	damaged     []string
	done, total int64
}

func (m *mover) run(ctx context.Context) error {
	if m.was.Generation == 0 {
		return fmt.Errorf("%s is not the data directory of a broker that has run", m.Dir)
	}
	if err := m.judgeSource(ctx); err != nil {
		return err
	}
	inPlace, err := m.sameStore(ctx)
	if err != nil {
		return unreachable(err)
	}
	arrived := !m.was.Rewriting && slices.Equal(m.was.Keys, m.to.activeKey()) && m.to.checkStore(ctx, m.was) == nil
	if arrived && !inPlace {
		// If both stores look like the node's, one was copied from the other, and may lack its later packs.
		current, err := m.isSource(ctx)
		if err != nil {
			return unreachable(err)
		}
		arrived = !current
	}
	objects, err := m.sourcePacks(ctx)
	if err != nil {
		return unreachable(err)
	}
	if !arrived {
		if err := m.transfer(ctx, objects, inPlace); err != nil {
			return err
		}
	}
	if inPlace {
		return nil
	}
	return m.leave(ctx, objects)
}

// sameStore goes by contents, since one store can have many URLs, and its packs must not be deleted as copies.
func (m *mover) sameStore(ctx context.Context) (bool, error) {
	probe := "probe." + strings.ToLower(rand.Text())
	if err := put(ctx, m.to.raw, probe, strings.NewReader("probe")); err != nil {
		return false, err
	}
	_, err := m.from.raw.Size(ctx, probe)
	seen := err == nil
	if errors.Is(err, blobstore.ErrNotFound) {
		err = nil
	}
	return seen, errors.Join(err, m.to.raw.Delete(ctx, probe))
}

func (m *mover) transfer(ctx context.Context, objects []blobstore.Object, inPlace bool) error {
	if err := m.checkSource(ctx); err != nil {
		return err
	}
	next, err := m.nextRecord(ctx)
	if err != nil {
		return err
	}
	if inPlace {
		rewriting := m.was.withKeys(m.to.activeKey()...)
		rewriting.Rewriting = true
		if err := save(ctx, m.from.dir, recordFile, rewriting); err != nil {
			return err
		}
	} else if err := m.to.CheckRetention(ctx, m.was.Cluster); err != nil {
		return err
	}
	for _, object := range objects {
		m.total += object.Size
	}
	copies, copyCtx := errgroup.WithContext(ctx)
	copies.SetLimit(parallelCopies)
	for _, object := range objects {
		if copyCtx.Err() != nil {
			break
		}
		copies.Go(func() error {
			if err := m.copyPack(copyCtx, object); err != nil {
				return fmt.Errorf("%s: %w; run the command again to go on", object.Name, err)
			}
			return nil
		})
	}
	if err := cmp.Or(copies.Wait(), ctx.Err()); err != nil {
		return err
	}
	if len(m.damaged) > 0 && !m.AcceptDamage {
		return fmt.Errorf("%d packs are damaged, such as %s: move from another node first, or add --accept-damage to copy what can be read", len(m.damaged), m.damaged[0])
	}
	if err := m.carryStamp(ctx); err != nil {
		return unreachable(err)
	}
	m.moved.NewlyEncrypted = len(m.was.Keys) == 0 && m.to.cfg.Keys != nil
	return m.to.claim(ctx, next)
}

// nextRecord returns the record that the move leads to. It refuses a move other than the one that another node has made.
func (m *mover) nextRecord(ctx context.Context) (record, error) {
	next := record{Cluster: m.was.Cluster, Generation: m.was.Generation + 1, Keys: m.to.activeKey()}
	source, sourceErr := m.from.marker(ctx, next.Cluster)
	target, targetErr := m.to.marker(ctx, next.Cluster)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return record{}, unreachable(err)
	}
	follows := target.Generation == next.Generation && !target.Left
	m.wary = m.From == nil && m.To != nil && (follows || m.AcceptDamage)
	if follows {
		next.Move = target.Move
	} else if m.To != nil {
		next.Move = rand.Text()
	}
	switch {
	case target.Generation > next.Generation:
		return record{}, errors.New("this node has missed more than one move: " + remedy.Replace)
	case source.Generation == next.Generation && (source.Move != next.Move || source.shared() != (m.To != nil)):
		return record{}, fmt.Errorf("another node has moved the blobs to %s: give that store as --to", source.Location)
	case follows && len(target.Keys) == 0 && len(next.Keys) > 0:
		return record{}, errors.New("another node has moved the blobs there in the clear: leave out --blob-key-file, or add --decrypt")
	case follows && len(target.Keys) > 0 && (len(next.Keys) == 0 || !slices.Contains(m.Keys.IDs(), target.Keys[0])):
		return record{}, fmt.Errorf("another node has moved the blobs there under key %s: give the same --blob-key-file, without --decrypt", target.Keys[0])
	}
	return next, nil
}

func (m *mover) checkSource(ctx context.Context) error {
	if len(m.was.Keys) > 0 {
		if err := m.from.checkKeys(m.was); err != nil {
			return err
		}
	}
	switch right, err := m.isSource(ctx); {
	case err != nil:
		return unreachable(err)
	case !right:
		return fmt.Errorf("this broker's blob store is %s, not %s: give that as --from", m.was.Location, locate(m.From))
	}
	return nil
}

// isSource reports whether From is the node's store, also if another node has made this move already.
func (m *mover) isSource(ctx context.Context) (bool, error) {
	if !m.was.shared() || m.From == nil {
		return !m.was.shared() && m.From == nil, nil
	}
	marker, err := m.from.marker(ctx, m.was.Cluster)
	return marker.Generation == m.was.Generation && !marker.Left || marker.Generation == m.was.Generation+1, err
}

func (m *mover) sourcePacks(ctx context.Context) ([]blobstore.Object, error) {
	var objects []blobstore.Object
	for object, err := range m.from.raw.List(ctx, packs.Prefix(m.was.Cluster)) {
		if err != nil {
			return nil, err
		}
		if _, ok := packs.ParseName(m.was.Cluster, object.Name); ok {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// leave marks the old store as left, and empties it.
func (m *mover) leave(ctx context.Context, objects []blobstore.Object) error {
	if m.From != nil {
		// The marker stays, to tell nodes that have not moved yet where the packs have gone.
		left := m.to.record
		left.Left, left.Keys = true, nil
		switch marker, err := m.from.marker(ctx, left.Cluster); {
		case err != nil || marker.Generation == 0:
			return err
		case marker.Generation > left.Generation: // the others use this store now
			return fmt.Errorf("the blobs were moved while this node was away: first %s", m.to.moveRemedy(left.Location, marker.Location))
		}
		if err := saveMarker(ctx, m.From, left); err != nil {
			return err
		}
	}
	if m.unproven {
		m.moved.Kept = !m.Keep
		return nil
	}
	if err := m.dropStamps(ctx); err != nil {
		return err
	}
	if m.Keep {
		return nil
	}
	deletes, deleteCtx := errgroup.WithContext(ctx)
	deletes.SetLimit(parallelCopies)
	for _, object := range objects {
		deletes.Go(func() error {
			if _, err := m.to.raw.Size(deleteCtx, object.Name); errors.Is(err, blobstore.ErrNotFound) {
				return nil // it came after an earlier run had finished copying, or has been consumed since
			} else if err != nil {
				return err
			}
			return m.from.raw.Delete(deleteCtx, object.Name)
		})
	}
	if err := deletes.Wait(); err != nil {
		return err
	}
	return m.from.raw.Tidy(ctx, packs.Prefix(m.was.Cluster), func(string) bool { return true })
}
