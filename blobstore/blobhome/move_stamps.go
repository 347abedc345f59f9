package blobhome

import "context"

// judgeSource refuses the move of a lone node whose copy has used the store since. In a cluster only
// the last leader can show that it is no old copy, so the others may copy packs, and delete none until it has moved.
func (m *mover) judgeSource(ctx context.Context) (err error) {
	if m.From == nil {
		return nil
	}
	m.latest, m.stamps, err = stampStore{m.From, m.was.Cluster}.latest(ctx, 0)
	switch {
	case err != nil:
		return unreachable(err)
	case m.latest.Number == 0 || m.from.notedStamps(ctx, m.was.Cluster).has(m.latest):
		return nil
	case m.latest.Lone:
		return m.from.notLatest(usedBy(m.latest))
	}
	m.unproven = true
	return nil
}

// carryStamp takes the latest stamp along, so that a copy which follows the move is still known for one.
func (m *mover) carryStamp(ctx context.Context) error {
	if m.To == nil || m.latest.Number == 0 {
		return nil
	}
	target := stampStore{m.To, m.was.Cluster}
	there, _, err := target.latest(ctx, 0)
	if err != nil || there.Number >= m.latest.Number {
		return err
	}
	return target.write(ctx, m.latest)
}

// dropStamps stops a copy that still runs on the old store, and tells later nodes that they may empty it.
func (m *mover) dropStamps(ctx context.Context) error {
	_, err := stampStore{m.From, m.was.Cluster}.remove(ctx, m.stamps)
	return err
}
