package modeltest

import (
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func TestAttachmentsThatTheFirstReleaseStoredPushNothingOut(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.connect()
	limit := table("x-max-length-bytes", field.Int64(100))
	c.declare("dead", limit)
	c.declare("work", limit.Append("x-message-ttl", field.Int64(60_000)).
		Append("x-dead-letter-exchange", field.String("")).Append("x-dead-letter-routing-key", field.String("dead")))
	id, _, err := c.session.Upload(t.Context(), strings.NewReader(strings.Repeat("a", 1000)), -1, 0)
	check(t, err)
	n.machine.Lock()
	work := n.machine.VHosts["/"].Queues["work"].ID
	n.machine.Unlock()
	n.restart(false, func() {
		envelope := message.Envelope{Claims: id[:], Size: 3, Body: []byte("old"), Properties: new(message.Properties).Append(nil)}
		put := state.Put{Envelope: envelope.Append(nil), Size: envelope.Size, Targets: []state.Target{{Queue: work}}}
		n.entries = append(n.entries, logEntry{n.term, [][]byte{state.AppendCommand(nil, &state.Change{Puts: []state.Put{put}}, n.now.Load())}})
	})
	c = n.connect()
	c.publish("work", message.Properties{}, "new")
	c.requireBodies(c.get("dead", true))
	c.jump(60_000)
	c.requireBodies(c.get("dead", true), "old")
	c.requireBodies(c.get("dead", true), "new")
}
