package blobhome

import (
	"context"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
)

// isPack reports whether an object begins as a pack does.
func isPack(ctx context.Context, store blobstore.Store, name string) (bool, error) {
	var start []byte
	src, err := store.Read(ctx, name, 0, int64(len(packs.Magic)))
	if err == nil {
		defer src.Close()
		start, err = io.ReadAll(src)
	}
	if errors.Is(err, blobstore.ErrNotFound) || errors.Is(err, blobstore.ErrDamaged) || errors.Is(err, blobstore.ErrNoKey) {
		return false, nil
	}
	return string(start) == packs.Magic, err
}

// hasArrived reports whether dst has all of a pack. Another tool may have left part of one, so a
// copy that differs in size from the original is read to its end, as is any of which the mover is wary.
func (m *mover) hasArrived(ctx context.Context, dst blobstore.Store, id claim.PackID, original blobstore.Object) (bool, error) {
	if begun, err := isPack(ctx, dst, original.Name); !begun || err != nil {
		return false, err
	}
	if size, err := dst.Size(ctx, original.Name); size == original.Size && !m.wary || err != nil {
		return err == nil, err
	}
	body, err := dst.Read(ctx, original.Name, 0, -1)
	if err != nil {
		return false, err
	}
	defer body.Close()
	if err = packs.Verify(body, id); errors.Is(err, packs.ErrDamaged) {
		return false, nil
	}
	return err == nil, err
}

func (m *mover) copyPack(ctx context.Context, object blobstore.Object) error {
	dst := sealed(m.to.raw, m.to.cfg.Keys)
	id, _ := packs.ParseName(m.was.Cluster, object.Name)
	there, err := m.hasArrived(ctx, dst, id, object)
	if err != nil {
		return err
	}
	counted := &countedReader{m: m, left: object.Size}
	if there {
		counted.count(counted.left)
		m.note(func() { m.moved.Skipped++ })
		return nil
	}

	src := m.from.raw
	if plain, err := isPack(ctx, src, object.Name); err != nil {
		return err
	} else if !plain {
		src = sealed(src, m.Keys)
	}
	err = m.copyWhole(ctx, src, dst, id, counted)
	if errors.Is(err, packs.ErrDamaged) || errors.Is(err, blobstore.ErrDamaged) {
		counted.count(counted.left)
		m.note(func() { m.moved.Damaged++; m.damaged = append(m.damaged, object.Name) })
		if !m.AcceptDamage {
			return nil
		}
		return packs.Salvage(ctx, src, dst, object)
	}
	if err == nil {
		counted.count(counted.left) // what encryption had added
		m.note(func() { m.moved.Copied++ })
	}
	return err
}

func (m *mover) copyWhole(ctx context.Context, src, dst blobstore.Store, id claim.PackID, counted *countedReader) error {
	body, err := src.Read(ctx, packs.Name(m.was.Cluster, id), 0, -1)
	if err != nil {
		return err
	}
	defer body.Close()
	counted.src = body
	return packs.Put(ctx, dst, m.was.Cluster, id, counted, counted.left)
}

func (m *mover) note(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// A countedReader reports progress, up to its object's stored size.
type countedReader struct {
	m    *mover
	src  io.Reader
	left int64
}

func (r *countedReader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	r.count(min(int64(n), r.left))
	return n, err
}

func (r *countedReader) count(n int64) {
	r.left -= n
	r.m.note(func() {
		r.m.done += n
		if r.m.Progress != nil {
			r.m.Progress(r.m.done, r.m.total)
		}
	})
}
