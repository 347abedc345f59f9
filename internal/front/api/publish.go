package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	maxShortString = 255
	// maxProperties is what fits the frames that clients take by default.
	maxProperties = 128<<10 - 20
)

func publish(c *Call, s *admin.Session) error {
	var given view.Publish
	if err := readUpTo(c, maxLargeBody, &given); err != nil {
		return err
	}
	body, err := view.DecodePayload(given.Payload, given.PayloadEncoding)
	properties, also := encodeProperties(&given.Properties)
	if err = cmp.Or(invalid(err), also, checkShort("routing_key", given.RoutingKey)); err != nil {
		return err
	}
	envelope := message.Envelope{Properties: properties}
	fates, err := s.Foresee(c.exchange("exchange"), given.RoutingKey, new(envelope.Parsed()), int64(len(body)))
	// A client that has hung up has cancelled, and takes it that nothing was published.
	if err = cmp.Or(err, c.Request.Context().Err()); err != nil {
		return err
	}
	out := &outlet{}
	s.GiveUpWhen(c.Request.Context().Done())
	ch, err := s.OpenChannel(1, out)
	if err != nil {
		return err
	}
	if err := ch.Confirm(); err != nil {
		return err
	}
	if err := ch.BeginPublish(c.exchange("exchange"), given.RoutingKey, true, uint64(len(body)), properties); err != nil {
		return err
	}
	ch.WriteBody(body)
	if err := cmp.Or(ch.EndPublish(), ch.Sync()); err != nil {
		return err
	}
	if errors.Is(out.refusal, leader.ErrFull) { // RabbitMQ's status
		return invalid(out.refusal)
	}
	if out.refusal != nil {
		return out.refusal
	}
	return Send(c, http.StatusOK, published(out, fates))
}

// published corrects what was foreseen for each queue by what the commit has said.
func published(out *outlet, fates []view.Dropped) view.Published {
	answer := view.Published{Routed: !out.returned}
	isNew := func(fate view.Dropped) bool { return fate.Reason != string(state.Duplicate) }
	if out.returned || !out.duplicate && !slices.ContainsFunc(fates, isNew) {
		return answer
	}
	for _, fate := range fates {
		if out.duplicate {
			fate.Reason, fate.DeadLettered = string(state.Duplicate), false
		}
		if fate.Reason != "" {
			answer.Dropped = append(answer.Dropped, fate)
		}
	}
	if len(answer.Dropped) > 0 {
		answer.Kept = len(fates) - len(answer.Dropped)
	}
	return answer
}

func checkShort(key, text string) error {
	if len(text) > maxShortString {
		return badRequest("%s: want up to %d bytes, not %d", key, maxShortString, len(text))
	}
	return nil
}

func encodeProperties(p *view.Properties) (encoded []byte, err error) {
	properties, err := p.Parsed()
	if err != nil {
		return nil, invalid(err)
	}
	encoded = properties.Append(nil)
	if len(encoded) > maxProperties {
		return nil, badRequest("properties: they take %d bytes, and the limit is %d", len(encoded), maxProperties)
	}
	return encoded, nil
}
