package state

import (
	"bytes"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// An orphan is a blob whose virtual host has been deleted, so that no one can read it. Nothing lists
// the blobs of one virtual host, so Tidy finds them by a pass over all blobs, a slice at a time.

// tableOrphanPass has one record while a pass is under way.
const tableOrphanPass = 'u'

// firstPassSetting says that there has been a pass, for the virtual hosts that were deleted at level 1.
const firstPassSetting = "orphans sought"

var orphanPassKey = []byte{tableOrphanPass}

type orphanPass struct {
	// From is the key of the next blob to look at.
	From []byte `cbor:"1,keyasint"`
	// Again means that a virtual host was deleted during the pass. To start afresh each time could
	// keep it from ever reaching the end.
	Again bool `cbor:"2,keyasint"`
}

func (m *Machine) owesFirstPass() bool {
	return m.Level() >= Level2 && m.Settings[firstPassSetting] == ""
}

func (m *Machine) seekOrphans() {
	pass := orphanPass{From: []byte{tableBlob}}
	if value := m.db.Get(orphanPassKey); value != nil {
		pass = unmarshal[orphanPass](m, orphanPassKey, value)
		pass.Again = len(pass.From) > 1
	}
	store(m, orphanPassKey, pass)
	m.meta.NextTidy = 1
}

// vhostIDs returns those in use. A new virtual host never has the id of a deleted one, whatever its name.
func (m *Machine) vhostIDs() map[uint64]bool {
	ids := make(map[uint64]bool, len(m.VHosts))
	for _, v := range m.VHosts {
		ids[v.ID] = true
	}
	return ids
}

func (m *Machine) vhostByID(id uint64) *VHost {
	for _, v := range m.VHosts {
		if v.ID == id {
			return v
		}
	}
	return nil
}

// dropOrphans does a slice of the pass, if there is one.
func (m *Machine) dropOrphans() {
	if m.owesFirstPass() {
		m.set(Setting{Name: firstPassSetting, Value: "yes"})
		store(m, orphanPassKey, orphanPass{From: []byte{tableBlob}})
	}
	value := m.db.Get(orphanPassKey)
	if value == nil {
		return
	}
	pass := unmarshal[orphanPass](m, orphanPassKey, value)
	if m.Err() != nil {
		return
	}
	var ids []claim.ID
	var next []byte
	m.db.Scan(pass.From, 1, func(key, _ []byte) bool {
		if len(ids) == m.sliceLimit() {
			next = bytes.Clone(key)
			return false
		}
		ids = append(ids, claim.ID(key[1:]))
		return true
	})
	live := m.vhostIDs()
	for _, id := range ids {
		if b, alive := m.blob(id); alive && !live[b.vhost] {
			m.dropOrphan(id, b)
		}
	}
	if next != nil {
		store(m, orphanPassKey, orphanPass{From: next, Again: pass.Again})
		m.meta.NextTidy = 1
		return
	}
	m.db.Delete(orphanPassKey)
	if pass.Again {
		m.seekOrphans()
	}
}

// dropOrphan leaves one that the messages of a deleted queue still name to go with the last of them.
func (m *Machine) dropOrphan(id claim.ID, b blob) {
	m.db.Delete(timerKey(b.keepUntil, blobKey(id)))
	if b.references == 0 {
		m.deleteBlob(id, b)
		return
	}
	b.keepUntil, b.extraMillis = 0, 0
	m.db.Put(blobKey(id), b.encode())
}
