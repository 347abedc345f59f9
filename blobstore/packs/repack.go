package packs

import (
	"errors"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	repackTicks = 3
	// sparsePercent is the live share under which a pack is rewritten. It is above a half, so that
	// stored bytes stay under twice the live bytes with the checksums counted in.
	sparsePercent = 55
	// patientScans is how many scans a sparse pack is left alone while its blobs are still dying.
	patientScans = 10
	// After one of its blobs could not be read it waits more: little if that may pass, so that the
	// packs behind it get their turn, and long if not.
	unreadScans = 2
	failedScans = 200

	// A pack under tinyPackBytes costs more than it holds, in file blocks and encryption headers. Such
	// packs are merged when there are minTinyPacks of them.
	tinyPackBytes = 4 << 10
	minTinyPacks  = 64

	// maxSightings bounds the memory of a scan, and maxGathered the time for which a rewrite pins packs.
	maxSightings = 16 << 10
	maxGathered  = 256

	// After copying aheadBytes on a node's own disk, a repack waits up to sweepTicks for the old packs to go.
	aheadBytes = 8 << 20
	sweepTicks = 10
)

// A sighting is what the last scan saw of a sparse pack.
type sighting struct {
	liveBlobs int64
	scans     int // negative while the pack is being avoided
}

// repack rewrites mostly dead packs, so that a few stragglers cannot pin the disk.
func (w *Writer) repack(mover Mover) {
	m := w.m
	var seen map[claim.PackID]sighting
	var meter scanMeter
	for rest := repackTicks * m.cfg.Tick; wakeup.Sleep(w.ctx, rest); {
		began := time.Now()
		due, err := w.scanSparse(&seen)
		rest = max(repackTicks*m.cfg.Tick, restFactor*meter.cost(began))
		if err == nil {
			err = w.rewriteAll(due, mover, seen)
		}
		if err != nil && w.ctx.Err() == nil {
			m.cfg.Logger.Warn("sparse packs cannot be rewritten for now", "error", err)
		}
	}
}

// scanSparse returns the sparse and tiny packs that have settled. One that consumers are draining will soon die by itself.
func (w *Writer) scanSparse(seen *map[claim.PackID]sighting) ([]claim.PackID, error) {
	var due, tiny []claim.PackID
	now, pending := map[claim.PackID]sighting{}, w.PendingPacks()
	for pack, err := range w.m.livePacks(w.ctx) {
		if err != nil {
			return nil, err
		}
		sparse := pack.LiveBytes*100 < pack.Size*sparsePercent
		if !sparse && pack.Size >= tinyPackBytes || !pending.Excludes(pack.ID) {
			continue
		}
		before := (*seen)[pack.ID]
		now[pack.ID] = sighting{liveBlobs: pack.LiveBlobs, scans: before.scans + 1}
		switch settled := before.scans > 0 && before.liveBlobs == pack.LiveBlobs || before.scans >= patientScans; {
		case settled && sparse:
			due = append(due, pack.ID)
		case settled:
			tiny = append(tiny, pack.ID)
		}
		if len(now) == maxSightings {
			break
		}
	}
	*seen = now
	if len(tiny) >= minTinyPacks {
		due = append(due, tiny...)
	}
	return due, nil
}

// rewriteAll keeps only a little ahead of the sweeper. The old packs go after a checkpoint, which needs
// room on the same disk, so copies that filled the disk would leave no way to free it.
func (w *Writer) rewriteAll(due []claim.PackID, mover Mover, seen map[claim.PackID]sighting) error {
	for ahead := int64(0); len(due) > 0; {
		packs, bytes, err := w.rewriteSome(due, mover, seen)
		if err != nil {
			return err
		}
		ahead += bytes
		if ahead >= aheadBytes && !w.m.cfg.Shared {
			w.awaitSweep(due[packs-1])
			ahead = 0
		}
		due = due[packs:]
	}
	return nil
}

// awaitSweep gives up in time, since a reader or a blob that could not be copied may keep the pack.
func (w *Writer) awaitSweep(id claim.PackID) {
	const looksPerTick = 10
	for range sweepTicks * looksPerTick {
		if _, err := w.m.cfg.Store.Size(w.ctx, w.m.name(id)); err != nil || !wakeup.Sleep(w.ctx, w.m.cfg.Tick/looksPerTick) {
			return
		}
	}
}

// rewriteSome rewrites as many packs from the head of due as fit in one. It returns their number and their live bytes.
func (w *Writer) rewriteSome(due []claim.PackID, mover Mover, seen map[claim.PackID]sighting) (int, int64, error) {
	var blobs []claim.Blob
	var taken int
	var bytes int64
	for _, id := range due[:min(len(due), maxGathered)] {
		// A pack that vanished in the middle of a read could pass for a damaged one.
		w.m.Pin(id)
		defer w.m.Unpin(id)
		live, err := w.m.cfg.Catalog.Blobs(id)
		if err != nil {
			return 0, 0, err
		}
		withThis := bytes
		for _, blob := range live {
			withThis += blob.Place.Size
		}
		if taken > 0 && (withThis > sharedPackBytes || len(blobs)+len(live) > maxPackBlobs) {
			break
		}
		blobs, taken, bytes = append(blobs, live...), taken+1, withThis
	}
	return taken, bytes, w.rewrite(blobs, mover, seen)
}

// rewrite copies blobs to a new pack and commits their moves. The move of a blob that dies meanwhile
// changes nothing. The pack takes no fresh bodies: they would soon die, and leave it as sparse again.
func (w *Writer) rewrite(blobs []claim.Blob, mover Mover, seen map[claim.PackID]sighting) error {
	var (
		batch   []*Upload
		copies  sync.WaitGroup
		mu      sync.Mutex
		moves   []claim.Move
		copyErr error
		readErr error
	)
	for _, blob := range blobs {
		u, err := w.copyOf(blob)
		if isFinal(err) {
			seen[blob.Place.Pack] = sighting{scans: -failedScans}
			continue
		}
		readErr = err
		if err != nil {
			seen[blob.Place.Pack] = sighting{scans: -unreadScans}
			break
		}
		copies.Add(1)
		if u.end(func(to claim.Place, packSize int64, err error) {
			defer copies.Done()
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				copyErr = err
				return
			}
			moves = append(moves, claim.Move{ID: blob.ID, From: blob.Place, To: to, ToPackSize: packSize})
		}) {
			batch = append(batch, u)
		}
	}
	if len(batch) > 0 {
		_ = w.writePack(batch) // each copy is told
	}
	copies.Wait()
	var moveErr error
	if len(moves) > 0 {
		moveErr = mover.Move(w.ctx, moves)
	}
	for _, move := range moves {
		w.Release(move.To.Pack)
	}
	return errors.Join(readErr, copyErr, moveErr)
}

func (w *Writer) copyOf(blob claim.Blob) (*Upload, error) {
	src, err := w.m.Open(w.ctx, blob)
	if err != nil {
		return nil, err
	}
	defer func() { _ = src.Close() }()
	u, err := w.Begin(w.ctx, blob.ID, blob.Place.Size)
	if err != nil {
		return nil, err
	}
	if _, err := src.WriteTo(u); err != nil {
		u.Abort()
		return nil, err
	}
	return u, nil
}
