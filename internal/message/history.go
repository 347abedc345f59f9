package message

import (
	"slices"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A Reason is why a message left its queue unconsumed, as x-death spells it.
type Reason string

// The reasons.
const (
	Rejected      Reason = "rejected"
	Expired       Reason = "expired"
	MaxLength     Reason = "maxlen"
	DeliveryLimit Reason = "delivery_limit"
)

// Bounds on the history that is stored. Fit cuts it down for a consumer whose frames have less room.
const (
	maxFailureBytes  = 1 << 10
	maxFailuresBytes = 16 << 10
	maxFailures      = 32
	maxDeaths        = 64
)

// AddFailure records one failed attempt, the given one in number. When the list is full, the first
// entry stays and the next oldest makes room.
func (e *Envelope) AddFailure(attempt int64, at time.Time, text string) {
	p := e.Parsed()
	if len(text) > maxFailureBytes {
		text = text[:maxFailureBytes] + "…"
	}
	old, _ := p.Headers.Get(HeaderFailures)
	failures, _ := texts(old)
	failures = append(failures, "["+at.UTC().Format("2006-01-02T15:04:05.000Z07:00")+"] : "+strings.ToValidUTF8(text, "\uFFFD"))
	size := 0
	for _, failure := range failures {
		size += len(failure)
	}
	for len(failures) > 2 && (len(failures) > maxFailures || size > maxFailuresBytes) {
		size -= len(failures[1])
		failures = slices.Delete(failures, 1, 2)
	}
	p.Headers = p.Headers.With(HeaderFailures, textArray(failures)).With(HeaderDeliveryCount, field.Int64(attempt))
	e.Properties = p.Append(nil)
}

// AddDeath records in RabbitMQ's headers that the message is leaving a queue, and then calls Renew.
// As in RabbitMQ 4, the first death replaces any history that the publisher sent.
func (e *Envelope) AddDeath(queue string, reason Reason, at time.Time) {
	p := e.Parsed()
	var deaths []field.Value
	if old, _ := p.Headers.Get(HeaderDeath); e.Died {
		deaths, _ = old.Array()
	}
	var death field.Table
	if i := slices.IndexFunc(deaths, func(v field.Value) bool {
		return deathText(v, "queue") == queue && deathText(v, "reason") == string(reason)
	}); i >= 0 {
		death, _ = deaths[i].Table()
		count, _ := death.Get("count")
		n, _ := Number(count)
		death = death.With("count", field.Int64(n+1))
		deaths = slices.Delete(deaths, i, i+1)
	} else {
		death = death.Append("count", field.Int64(1)).
			Append("reason", field.String(string(reason))).
			Append("queue", field.String(queue)).
			Append("time", field.Timestamp(at)).
			Append("exchange", field.String(string(e.Exchange))).
			Append("routing-keys", textArray(e.RoutingKeys()))
		if p.Expiration != nil {
			death = death.Append("original-expiration", field.String(string(p.Expiration)))
		}
	}
	deaths = slices.Insert(deaths[:min(len(deaths), maxDeaths-1)], 0, field.Nested(death))
	p.Headers = p.Headers.With(HeaderDeath, field.Array(deaths...))

	prefixes := []string{"x-last-death-"}
	if !e.Died {
		prefixes, e.Died = append(prefixes, "x-first-death-"), true
	}
	for _, prefix := range prefixes {
		p.Headers = p.Headers.With(prefix+"reason", field.String(string(reason))).
			With(prefix+"queue", field.String(queue)).
			With(prefix+"exchange", field.String(string(e.Exchange)))
	}
	e.Properties = p.Append(nil)
	e.Renew()
}

func deathText(death field.Value, name string) string {
	table, _ := death.Table()
	v, _ := table.Get(name)
	text, _ := v.Text()
	return text
}

// LastDeathQueue returns the queue that last dead-lettered or parked the message, or "".
func (e *Envelope) LastDeathQueue() string {
	v, _ := e.Parsed().Headers.Get(HeaderDeath)
	if deaths, _ := v.Array(); len(deaths) > 0 {
		return deathText(deaths[0], "queue")
	}
	return ""
}

// Renew removes the expiry, the deferral, the count of attempts and any suspicion, for a start in another queue.
func (e *Envelope) Renew() {
	p := e.Parsed()
	p.Expiration, e.Deadline, e.Suspicion = nil, false, Suspicion{}
	if len(p.Headers) > 0 {
		p.Headers = p.Headers.Without(HeaderExpiresAt, HeaderIgnoreUntil, HeaderDelay, HeaderDeliveryCount)
	}
	e.Properties = p.Append(nil)
}

// Redirect gives the message one routing key in place of all that it had.
func (e *Envelope) Redirect(routingKey string) {
	p := e.Parsed()
	p.Headers = p.Headers.Without(HeaderCC)
	e.RoutingKey, e.BCC, e.Properties = []byte(routingKey), nil, p.Append(nil)
}

// SetHeaders sets each of the given headers.
func (e *Envelope) SetHeaders(headers field.Table) {
	p := e.Parsed()
	for name, v := range headers.All() {
		p.Headers = p.Headers.With(string(name), v)
	}
	e.Properties = p.Append(nil)
}

// DropBlobs makes the message that of a journal entry whose blobs retention has let go.
func (e *Envelope) DropBlobs() {
	p := e.Parsed()
	p.Headers = p.Headers.Without(HeaderAttachments).With(HeaderBodyDropped, field.Bool(true))
	e.Properties, e.Claims, e.Claimed, e.Size = p.Append(nil), nil, false, int64(len(e.Body))
}
