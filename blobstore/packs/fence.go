package packs

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// A Fence keeps a leader out of a shared store that a copy of its data has used since. An error
// forbids the step. It is safe for concurrent use.
type Fence interface {
	// BeforeWrite is asked before a pack is begun, and AfterWrite before its places are handed out.
	BeforeWrite(context.Context) error
	AfterWrite(context.Context) error
	// BeforeDelete is asked after the state has retired what is to be deleted.
	BeforeDelete(context.Context) error
}

type noFence struct{}

func (noFence) BeforeWrite(context.Context) error  { return nil }
func (noFence) AfterWrite(context.Context) error   { return nil }
func (noFence) BeforeDelete(context.Context) error { return nil }

// storeNew writes a lane's pack to this node's store, where it replaces nothing.
func (l *lane) storeNew(sizeHint int64) error {
	m := l.f.w.m
	if err := m.cfg.Fence.BeforeWrite(l.ctx); err != nil {
		return err
	}
	err := l.pump(func() (blobstore.Writer, error) {
		return blobstore.CreateNew(l.ctx, m.cfg.Store, m.name(l.f.id), sizeHint)
	})
	if err != nil {
		return err
	}
	return m.cfg.Fence.AfterWrite(l.ctx)
}
