package packs

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// Export puts a sound copy of a pinned pack into dst: this node's, or else a peer's. If no copy is
// sound it returns ErrDamaged, and puts what can be read of this node's, whose other blobs may be whole.
func (m *Manager) Export(ctx context.Context, id claim.PackID, dst blobstore.Store) error {
	live, err := m.cfg.Catalog.Blobs(id)
	if err != nil {
		return err
	}
	export := func(src io.ReadCloser, err error) error {
		if err != nil {
			return classify(err)
		}
		defer src.Close()
		return Put(ctx, dst, m.cfg.ClusterID, id, src, -1, live...)
	}
	err = export(m.readStore(ctx, id, 0, -1))
	if err == nil || ctx.Err() != nil {
		return err
	}
	damaged := errors.Is(err, ErrDamaged)
	if damaged {
		m.noteDamage(id, err)
	}
	if errors.Is(err, ErrMissing) && m.cfg.Present != nil {
		if absent := m.cfg.Present(ctx); absent != nil {
			return absent
		}
	}
	peers, unseen := m.sources()
	err = cmp.Or(unseen, err)
	for _, peer := range peers {
		peerErr := export(m.links.to(m, peer).get(ctx, id, 0, -1))
		if peerErr == nil {
			return nil
		}
		err = worse(err, classify(peerErr))
	}
	if damaged && errors.Is(err, ErrDamaged) {
		if salvageErr := m.exportUnchecked(ctx, id, dst); salvageErr != nil {
			return salvageErr
		}
	}
	return err
}

func (m *Manager) exportUnchecked(ctx context.Context, id claim.PackID, dst blobstore.Store) error {
	size, err := m.cfg.Store.Size(ctx, m.name(id))
	if err != nil {
		return err
	}
	return Salvage(ctx, m.cfg.Store, dst, blobstore.Object{Name: m.name(id), Size: size})
}

// salvageStep is what one damaged byte costs of an encrypted pack.
const salvageStep = 64 << 10

// Salvage copies a pack unchecked, with zeros for what cannot be read. Its sound blobs stay readable.
func Salvage(ctx context.Context, src, dst blobstore.Store, pack blobstore.Object) error {
	copied, err := dst.Create(ctx, pack.Name, pack.Size)
	if err != nil {
		return err
	}
	defer copied.Abort()
	for offset := int64(0); offset < pack.Size; {
		body, err := src.Read(ctx, pack.Name, offset, -1)
		if errors.Is(badSector(err), blobstore.ErrDamaged) {
			break // its header or its end is damaged, without which nothing further can be read
		} else if err != nil {
			return err
		}
		n, err := io.Copy(copied, diskReader{body})
		_ = body.Close() // it was only read
		if err == nil {
			break
		} else if !errors.Is(err, blobstore.ErrDamaged) {
			return err
		}
		gap := salvageStep - (offset+n)%salvageStep
		if _, err := copied.Write(make([]byte, gap)); err != nil {
			return err
		}
		offset += n + gap
	}
	return copied.Commit()
}
