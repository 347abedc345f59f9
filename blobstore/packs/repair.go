package packs

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	parallelFetches = 4
	// hopelessTicks is how long a pack that no peer could supply is left before it is asked for again.
	hopelessTicks = 60

	scrubBytesPerSecond = 16 << 20
	firstScrubTicks     = 10
	scrubRestTicks      = 60
	scrubRestFactor     = 10
)

// warn logs a failure that may come with every pack, at most once a second.
func (m *Manager) warn(what string, id claim.PackID, err error) {
	m.warnings.Do(func() { m.cfg.Logger.Warn(what, "pack", m.name(id), "error", err) })
}

// noteDamage has this node's copy of a pack replaced, if a peer has a better one.
func (m *Manager) noteDamage(id claim.PackID, err error) {
	m.mu.Lock()
	_, known := m.unsound[id]
	m.unsound[id] = struct{}{}
	m.mu.Unlock()
	if !known {
		m.damaged.Add(1)
		m.cfg.Logger.Error("a stored pack is damaged", "pack", m.name(id), "error", err)
		wakeup.Signal(m.repairWanted)
	}
}

func (m *Manager) isUnsound(id claim.PackID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, unsound := m.unsound[id]
	return unsound
}

// clearDamage reports whether the pack, now replaced or deleted, was damaged.
func (m *Manager) clearDamage(id claim.PackID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, unsound := m.unsound[id]
	delete(m.unsound, id)
	return unsound
}

// catchUp fetches the live packs that this node lacks or holds damaged.
func (m *Manager) catchUp() {
	var hopeless sync.Map // of claim.PackID
	var meter scanMeter
	forgiven := time.Now()
	for rest := m.cfg.Tick; ; {
		select {
		case <-time.After(rest):
		case <-m.repairWanted:
		case <-m.ctx.Done():
			return
		}
		if len(m.members().others()) == 0 {
			m.missing.Store(0)
			continue
		}
		if time.Since(forgiven) > hopelessTicks*m.cfg.Tick {
			hopeless.Clear()
			forgiven = time.Now()
		}
		began := time.Now()
		lacking, err := m.lacking()
		if err != nil {
			continue
		}
		scan := meter.cost(began)
		rest = max(m.cfg.Tick, restFactor*scan)
		m.missing.Store(int64(len(lacking)))
		var fetches errgroup.Group
		fetches.SetLimit(parallelFetches)
		for _, id := range lacking {
			if _, skip := hopeless.Load(id); skip || m.ctx.Err() != nil {
				continue
			}
			fetches.Go(func() error {
				if err := m.fetch(id); err == nil {
					m.missing.Add(-1)
				} else if errors.Is(err, ErrDamaged) {
					hopeless.Store(id, struct{}{})
				}
				return nil
			})
		}
		_ = fetches.Wait()
		wakeup.Sleep(m.ctx, max(m.cfg.Tick/10, scan)) // however often repairs are asked for
	}
}

func (m *Manager) lacking() ([]claim.PackID, error) {
	var ids []claim.PackID
	for pack, err := range m.livePacks(m.ctx) {
		if err != nil {
			return nil, err
		}
		if m.isIncoming(pack.ID) {
			continue
		}
		if _, err := m.cfg.Store.Size(m.ctx, m.name(pack.ID)); err != nil || m.isUnsound(pack.ID) {
			ids = append(ids, pack.ID)
		}
	}
	return ids, nil
}

// fetch copies a pack from the first peer whose copy is sound. It returns ErrDamaged if all answered, and a copy was damaged.
func (m *Manager) fetch(id claim.PackID) error {
	if live, err := m.isLive(id); err != nil || !live {
		return err
	}
	defer m.storing(id)()
	peers, unseen := m.sources()
	err := cmp.Or(unseen, ErrMissing)
	for _, peer := range peers {
		peerErr := m.fetchFrom(peer, id)
		if peerErr == nil {
			m.pages.forget(id)
			if m.clearDamage(id) {
				m.healed.Add(1)
				m.cfg.Logger.Info("a damaged pack was replaced from a peer", "pack", m.name(id), "peer", peer)
			}
			return nil
		}
		err = worse(err, peerErr)
	}
	if live, _ := m.isLive(id); live && m.ctx.Err() == nil {
		m.warn("no peer could supply a pack", id, err)
	}
	return err
}

// worse sums up the failures of two copies. One that could not be seen leaves hope, and one that is
// damaged shows that the pack is not missing.
func worse(sofar, next error) error {
	if isFinal(sofar) && !errors.Is(next, ErrMissing) {
		return next
	}
	return sofar
}

func (m *Manager) fetchFrom(peer string, id claim.PackID) error {
	live, err := m.cfg.Catalog.Blobs(id)
	if err != nil {
		return err
	}
	src, err := m.links.to(m, peer).get(m.ctx, id, 0, -1)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	return Put(m.ctx, m.cfg.Store, m.cfg.ClusterID, id, src, -1, live...)
}

// scrub reads every live pack slowly, to find damage while a good copy still exists.
func (m *Manager) scrub() {
	limit := rate.NewLimiter(scrubBytesPerSecond, 2*blockSize)
	for rest := firstScrubTicks * m.cfg.Tick; wakeup.Sleep(m.ctx, rest); {
		began := time.Now()
		for pack, err := range m.livePacks(m.ctx) {
			if err != nil || m.isUnsound(pack.ID) {
				continue
			}
			live, err := m.cfg.Catalog.Blobs(pack.ID)
			if err != nil {
				continue
			}
			src, err := m.readStore(m.ctx, pack.ID, 0, -1)
			if err == nil {
				err = Verify(pacedReader{m, src, limit}, pack.ID, live...)
				_ = src.Close()
			}
			if errors.Is(classify(err), ErrDamaged) {
				m.noteDamage(pack.ID, err)
			}
		}
		rest = max(scrubRestTicks*m.cfg.Tick, scrubRestFactor*time.Since(began))
	}
}

type pacedReader struct {
	m     *Manager
	src   io.Reader
	limit *rate.Limiter
}

func (r pacedReader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p[:min(len(p), r.limit.Burst())])
	if waitErr := r.limit.WaitN(r.m.ctx, n); waitErr != nil {
		return n, waitErr
	}
	return n, err
}
