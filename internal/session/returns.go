package session

import (
	"bytes"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A heldReturn waits for the confirms before it. Some clients give a return to the next publish
// that is confirmed, so its own confirm must follow it directly, and alone.
type heldReturn struct {
	number   uint64
	delivery Delivery
}

func (r *heldReturn) cost() state.Cost {
	return state.Cost{Bytes: int64(len(r.delivery.Properties) + len(r.delivery.Body) + publishOverhead)}
}

func (ch *Channel) holdReturn(number uint64, d Delivery) {
	d.Properties, d.Body = bytes.Clone(d.Properties), bytes.Clone(d.Body)
	r := heldReturn{number, d}
	ch.returns = append(ch.returns, r)
	ch.session.account.AddWaiting(0, r.cost())
}

func (ch *Channel) nextReturn() heldReturn {
	r := ch.returns[0]
	ch.returns[0], ch.returns = heldReturn{}, ch.returns[1:]
	ch.session.account.AddWaiting(0, r.cost().Negated())
	return r
}

func (ch *Channel) sendReturn() {
	r := ch.nextReturn()
	ch.sendConfirms()
	ch.outlet.Deliver(&r.delivery)
	ch.confirmedTo, ch.confirmedRun = r.number, 1
	ch.sendConfirms()
}

func (ch *Channel) dropReturns() {
	for len(ch.returns) > 0 {
		if blob := ch.nextReturn().delivery.Blob; blob != nil {
			blob.Close()
		}
	}
}
