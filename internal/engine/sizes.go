package engine

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// sizeOf returns what a message counts as in a queue's size and limits: its body, and each attachment once.
// That is stored with the message and goes along to a dead-letter queue, so those from a release that counted
// only the body push nothing out.
func (v *vhost) sizeOf(envelope *message.Envelope) int64 {
	size, attachments := envelope.Size, envelope.Claims
	if envelope.Claimed {
		attachments = attachments[claim.IDSize:]
	}
	if len(attachments) == 0 {
		return size
	}
	counted := map[claim.ID]bool{}
	if envelope.Claimed {
		counted[envelope.BodyClaim()] = true
	}
	for raw := range slices.Chunk(attachments, claim.IDSize) {
		if id := claim.ID(raw); !counted[id] {
			place, _ := v.e.m.Blob(v.VHost, id)
			size, counted[id] = size+place.Size, true
		}
	}
	return size
}
