package packs

import (
	"bytes"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// accept begins a pack that the leader sends. The leader sends one again if the answer was lost,
// so a pack that is here already is compared with what comes.
func (m *Manager) accept(id claim.PackID, sizeHint int64) (blobstore.Writer, error) {
	stored, err := m.cfg.Store.Read(m.ctx, m.name(id), 0, -1)
	if errors.Is(err, blobstore.ErrNotFound) {
		return blobstore.CreateNew(m.ctx, m.cfg.Store, m.name(id), sizeHint)
	} else if err != nil {
		return nil, err
	}
	return &comparer{stored: stored}, nil
}

// A comparer writes nothing, and commits only if it was given just what is stored.
type comparer struct {
	stored  io.ReadCloser
	buf     []byte
	differs bool
}

func (c *comparer) Write(p []byte) (int, error) {
	if !c.differs {
		c.buf = append(c.buf[:0], p...)
		_, err := io.ReadFull(c.stored, c.buf)
		c.differs = err != nil || !bytes.Equal(c.buf, p)
	}
	return len(p), nil
}

func (c *comparer) Commit() error {
	if _, err := io.ReadFull(c.stored, make([]byte, 1)); c.differs || !errors.Is(err, io.EOF) {
		return blobstore.ErrExists
	}
	return c.stored.Close()
}

func (c *comparer) Abort() { _ = c.stored.Close() }
