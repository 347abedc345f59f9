package message

import (
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// shortText is what is left of a failure's text when room is short.
const shortText = 256

// savings are the ways to make the broker's headers smaller, in the order of what readers miss least.
var savings = [...]func(field.Table) field.Table{
	func(t field.Table) field.Table { return keepLatestFailure(t, maxFailureBytes) },
	keepLatestDeath,
	func(t field.Table) field.Table { return keepLatestFailure(t, shortText) },
	without("x-first-death-reason", "x-first-death-queue", "x-first-death-exchange"),
	without("x-last-death-reason", "x-last-death-queue", "x-last-death-exchange"),
	without(HeaderFailures),
	without(HeaderDeath),
	without(HeaderConsumedBy, HeaderConsumedAt),
	without(HeaderDeliveryCount),
	func(t field.Table) field.Table { return shorten(t, HeaderBodyDamaged) },
	without(HeaderLookupID),
	without(HeaderJournalGap, HeaderBodyDropped, HeaderBodyDamaged),
}

// Fit returns properties of at most room bytes, by shortening or leaving out the headers that the
// broker adds. It reports false if the sender's own are too many.
func Fit(properties []byte, room int) ([]byte, bool) {
	if len(properties) <= room {
		return properties, true
	}
	var p Properties
	_ = p.Parse(properties) // they were checked when the message was published
	fitted := make([]byte, 0, len(properties))
	for _, save := range savings {
		p.Headers = save(p.Headers)
		fitted = p.Append(fitted[:0])
		if len(fitted) <= room {
			return fitted, true
		}
	}
	return fitted, false
}

func without(names ...string) func(field.Table) field.Table {
	return func(t field.Table) field.Table { return t.Without(names...) }
}

func keepLatestFailure(t field.Table, textBytes int) field.Table {
	v, _ := t.Get(HeaderFailures)
	failures, _ := texts(v)
	if len(failures) == 0 {
		return t
	}
	latest := failures[len(failures)-1]
	if len(latest) > textBytes {
		latest = strings.ToValidUTF8(latest[:textBytes], "") + "…"
	}
	return t.With(HeaderFailures, field.Array(field.String(latest)))
}

func keepLatestDeath(t field.Table) field.Table {
	v, _ := t.Get(HeaderDeath)
	if deaths, _ := v.Array(); len(deaths) > 1 {
		return t.With(HeaderDeath, field.Array(deaths[0]))
	}
	return t
}

// shorten keeps a header whose presence says enough, and drops its text.
func shorten(t field.Table, name string) field.Table {
	if _, ok := t.Get(name); ok {
		return t.With(name, field.String("…"))
	}
	return t
}

// DropOwnHeaders leaves a journal's entry with only the headers that say which it is and what it lacks.
func (e *Envelope) DropOwnHeaders() {
	p := e.Parsed()
	kept := field.Table(nil).Append(HeaderHeadersDropped, field.Bool(true))
	for _, name := range [...]string{HeaderLookupID, HeaderStreamOffset, HeaderConsumedAt, HeaderConsumedBy, HeaderJournalGap, HeaderBodyDropped} {
		if v, ok := p.Headers.Get(name); ok {
			kept = kept.Append(name, v)
		}
	}
	p.Headers = kept
	e.Properties = p.Append(nil)
}
