package state

import "github.com/cloakroom-mq/cloakroom/internal/varint"

// These tables have the weight of all the blobs, and of all the producers, of each virtual host that has any.
const (
	tableBlobBytes     = 'U'
	tableProducerBytes = 'R'
)

// hostSums keeps a number for each virtual host, by its id. It is for what can outlive the virtual host, and
// is too much to read at a start.
type hostSums struct {
	table   byte
	sums    map[uint64]int64
	changed map[uint64]bool // since the last checkpoint
}

func (h *hostSums) add(vhost uint64, bytes int64) {
	h.sums[vhost] += bytes
	h.changed[vhost] = true
}

func (m *Machine) loadHostSums(table byte) hostSums {
	h := hostSums{table, map[uint64]int64{}, map[uint64]bool{}}
	m.db.Scan([]byte{table}, 1, func(key, value []byte) bool {
		r := varint.NewReader(value)
		h.sums[keyNumber(key, 0)] = r.Int()
		return true
	})
	return h
}

// storeHostSums is a part of storeSummaries.
func (m *Machine) storeHostSums(h *hostSums) {
	for vhost := range h.changed {
		if key := numberKey(h.table, vhost); h.sums[vhost] == 0 {
			delete(h.sums, vhost)
			m.db.Delete(key)
		} else {
			m.db.Put(key, varint.AppendInts(nil, h.sums[vhost]))
		}
	}
	clear(h.changed)
}
