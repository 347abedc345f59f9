package leader

import (
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Apply holds a virtual host to its max-bytes. But a body reaches the blob store before its command does,
// so room for it is reserved first, and a full virtual host fills no disk with what is then refused.

// A Reservation is room for one body on its way to the blob store. Its zero value has none.
type Reservation struct {
	v     *VHost
	bytes int64
}

// Covers reports whether a body of this size needs no more. It needs no lock.
func (r *Reservation) Covers(bytes int64) bool { return r.v == nil || bytes <= r.bytes }

// Release gives the room back, once the body's command has applied or will never be proposed. It needs no lock.
func (r *Reservation) Release() {
	if r.v != nil {
		r.v.reserved.Add(-r.bytes)
		*r = Reservation{}
	}
}

// AwaitRoom extends a reservation to a body of this size, or fails with state.ErrOverQuota. It reserves nothing if there is no limit.
// A body that may commit withAcks can use the reserve, since only apply knows what those free.
func (v *VHost) AwaitRoom(r *Reservation, size int64, withAcks bool) error {
	limit, bounded := v.Limits.Bound(state.MaxBytes)
	if !bounded {
		return nil
	}
	bytes := state.BlobWeight(size)
	check := func() error {
		wanted := v.reserved.Load() - r.bytes + bytes
		if withAcks && v.l.State.Usage(v.VHost).Total()+wanted-limit <= state.Reserve(limit) {
			return nil
		}
		return v.l.State.CheckRoom(v.VHost, wanted)
	}
	if check() != nil { // acks that are under way may make room
		if err := v.l.AwaitProposals(); err != nil {
			return err
		}
	}
	if err := check(); err != nil {
		return err
	}
	v.reserved.Add(bytes - r.bytes)
	*r = Reservation{v, bytes}
	return nil
}

// checkCopies bounds what dead letters can make of a virtual host. They are confirmed, so they may pass
// its max-bytes. But one that goes to several queues multiplies, and may do so again from each of them.
func (v *VHost) checkCopies(put *state.Put) error {
	limit, bounded := v.Limits.Bound(state.MaxBytes)
	copies := int64(len(put.Targets) - 1)
	if !bounded || copies == 0 || v.l.State.Usage(v.VHost).Total()+copies*state.Weight(put.Envelope)-limit <= limit {
		return nil
	}
	return refusal.Errorf(refusal.Exhausted, "its copies would take vhost '%s' past twice its max-bytes of %d", v.Name, limit)
}

// Consumers of a full virtual host must still be able to declare and bind what they need to drain it. So from
// the first definition that does not fit, it may add to its definitions by its reserve, whatever its messages take.

// definitionsShare is the part of the memory limit that the definitions of a virtual host with a max-bytes may take.
const definitionsShare = 16

// defining is how a virtual host stands with that. The next leader starts afresh.
type defining struct {
	underWay int64
	// While it is full, base is the least that its definitions have taken since it was found to be.
	full bool
	base int64
}

// AwaitDefining calls commit, which adds so many bytes of definitions and waits for that, or fails with state.ErrOverQuota.
func (v *VHost) AwaitDefining(bytes int64, commit func() error) error {
	if bytes <= 0 {
		return commit()
	}
	if err := v.checkRoomToDefine(v.defining.underWay + bytes); err != nil {
		return err
	}
	v.defining.underWay += bytes
	defer func() { v.defining.underWay -= bytes }()
	return commit()
}

func (v *VHost) checkRoomToDefine(bytes int64) error {
	limit, bounded := v.Limits.Bound(state.MaxBytes)
	d, defined, most := &v.defining, v.l.State.Usage(v.VHost).Definitions, limit
	if memory := v.l.Config.MemoryLimit; memory > 0 { // every node holds them there, and may have far less than the limit
		most = min(most, memory/definitionsShare)
	}
	if !bounded || defined+bytes <= most && v.l.State.CheckRoom(v.VHost, bytes) == nil {
		d.full = false
		return nil
	}
	if !d.full || defined < d.base {
		d.full, d.base = true, defined
	}
	switch reserve := state.Reserve(most); {
	case defined+bytes-d.base <= reserve:
		return nil
	case most < limit && defined+bytes > most:
		return state.OverQuota("definitions take %d, and memory allows %d and a reserve of %d in vhost '%s'", defined, most, reserve, v.Name)
	default:
		return state.OverQuota("definitions take %d, and more would pass the limit of %d and its reserve of %d in vhost '%s'", defined, limit, reserve, v.Name)
	}
}
