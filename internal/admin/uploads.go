package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// eachUploadSlice calls visit, with the lock, for the uploads that follow a claim, until it returns false.
func (o Operator) eachUploadSlice(ctx context.Context, vhostName string, after claim.ID, visit func([]state.Uploaded) (bool, error)) (err error) {
	for more := true; more && err == nil; {
		err = cmp.Or(ctx.Err(), o.do(access.Administrator, func() error {
			v, err := o.vhost(vhostName, access.Administrator)
			if err != nil {
				return err
			}
			var found []state.Uploaded
			found, after = o.l.State.Uploads(v.VHost, after, o.l.Now())
			more, err = visit(found)
			more = more && !after.IsZero()
			return err
		}))
	}
	return err
}

// Uploads lists up to limit of those of a virtual host, oldest first, from the one after a claim.
func (o Operator) Uploads(ctx context.Context, vhostName string, after claim.ID, limit int) (all []view.Upload, err error) {
	err = o.eachUploadSlice(ctx, vhostName, after, func(found []state.Uploaded) (bool, error) {
		for _, u := range found[:min(len(found), limit-len(all))] {
			all = append(all, view.Upload{Claim: u.ID.String(), Size: u.Size, KeepUntil: u.KeepUntil, InUse: u.References > 0})
		}
		return len(all) < limit, nil
	})
	return all, err
}

// DeleteUpload frees one that no message names, whatever its time to live.
func (o Operator) DeleteUpload(vhostName string, id claim.ID) error {
	return o.do(access.Administrator, func() error {
		v, err := o.vhost(vhostName, access.Administrator)
		if err != nil {
			return err
		}
		if _, alive := o.l.State.Blob(v.VHost, id); !alive {
			return state.NotFound("upload", id.String(), vhostName)
		}
		return o.awaitChange(&state.Withdraw{Claim: id, Early: true}, vhostName, "upload deleted", "claim", id.String())
	})
}

// DeleteUploads frees all of a virtual host's that no message names.
func (o Operator) DeleteUploads(ctx context.Context, vhostName string) (view.Freed, error) {
	const perEntry = 128
	var freed view.Freed
	err := o.eachUploadSlice(ctx, vhostName, claim.ID{}, func(found []state.Uploaded) (bool, error) {
		for some := range slices.Chunk(slices.DeleteFunc(found, func(u state.Uploaded) bool { return u.References > 0 }), perEntry) {
			for _, u := range some {
				o.l.Propose(&state.Withdraw{Claim: u.ID, Early: true}, leader.Op{Done: func(r *state.Result) {
					if r.Err == nil { // else a message has named it meanwhile
						freed.Count, freed.Bytes = freed.Count+1, freed.Bytes+u.Size
					}
				}})
			}
			if err := o.l.AwaitProposals(); err != nil {
				return false, err
			}
		}
		return true, nil
	})
	if freed.Count > 0 {
		o.l.Audit(o.id.Name, vhostName, "uploads deleted", "count", strconv.FormatInt(freed.Count, 10))
	}
	return freed, err
}
