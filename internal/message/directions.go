package message

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const (
	// MaxMillis stands for any later time or longer wait, so that sums cannot overflow. As a date it
	// is some 280,000 years away.
	MaxMillis = 1 << 53
	// MaxAttachments bounds x-attachments.
	MaxAttachments = 1024
)

// Directions are what a publisher's properties ask of the broker. Times are Unix milliseconds.
type Directions struct {
	IgnoreUntil int64 // 0 if absent
	Delay       int64 // for delayed exchanges; 0 if absent
	ExpiresAt   int64 // 0 if absent
	TTL         int64 // -1 if absent

	Journal, NoJournal bool
	Tag                uint32

	CC, BCC     []string
	Claim       claim.ID
	Attachments []claim.ID
	// Private means that some header is for the broker alone. See Public.
	Private bool

	// These refuse a malformed x-delay or x-app-specific. They apply only to a message that goes through
	// a delayed exchange, or to a journal. Elsewhere the header is the application's own.
	BadDelay, BadTag error
}

// ReadDirections checks the properties and headers that have a meaning wherever a message goes. It refuses a malformed
// one with 406, and allocates nothing for a message that has none.
func ReadDirections(p *Properties) (Directions, error) {
	d := Directions{TTL: -1}
	if p.Expiration != nil {
		ttl, err := strconv.ParseUint(strings.TrimPrefix(string(p.Expiration), "+"), 10, 64)
		if err != nil {
			return d, refusal.Errorf(refusal.Invalid,
				"invalid expiration '%s': want a whole number of milliseconds, 0 or more", p.Expiration)
		}
		d.TTL = int64(min(ttl, MaxMillis))
	}
	for name, v := range p.Headers.All() {
		if want := d.read(name, v); want != "" {
			return d, invalidHeader(name, v, want)
		}
	}
	return d, nil
}

func invalidHeader(name []byte, v field.Value, want string) error {
	return refusal.Errorf(refusal.Invalid, "invalid header '%s': want %s, not the %s '%.60s'", name, want, v.TypeName(), v)
}

// read takes in one header. If it is malformed, read returns the accepted form.
func (d *Directions) read(name []byte, v field.Value) (want string) {
	// Many clients write an unset field as void.
	if v.Type == field.TypeVoid {
		return ""
	}
	ok := true
	switch string(name) {
	case HeaderCC:
		d.CC, _ = texts(v) // RabbitMQ too passes over items of other types
		ok, want = v.Type == field.TypeArray, "an array of routing keys"
	case HeaderBCC:
		d.BCC, _ = texts(v)
		d.Private, ok, want = true, v.Type == field.TypeArray, "an array of routing keys"
	case HeaderIgnoreUntil:
		// A time before 1970 is how .NET and Go write one that is not set, and here it does no harm.
		d.IgnoreUntil, ok = Millis(v)
		d.IgnoreUntil, want = min(max(d.IgnoreUntil, 0), MaxMillis), wantInstant
	case HeaderExpiresAt:
		d.ExpiresAt, ok = Millis(v)
		ok, want = ok && d.ExpiresAt >= 0, wantInstant+", 0 or more"
		d.ExpiresAt = min(max(d.ExpiresAt, 1), MaxMillis) // 0 would read as absent
	case HeaderDelay:
		if delay, valid := Millis(v); valid {
			d.Delay = min(max(delay, 0), MaxMillis)
		} else {
			d.BadDelay = invalidHeader(name, v, "a number of milliseconds")
		}
	case HeaderJournal:
		d.Journal, ok = Flag(v)
		d.NoJournal, want = !d.Journal, wantFlag
	case HeaderAppSpecific:
		if tag, valid := Tag(v); valid {
			d.Tag = tag
		} else {
			d.BadTag = invalidHeader(name, v, "a whole number from 0 to 4294967295")
		}
	case HeaderClaim:
		text, _ := v.Text()
		id, err := claim.Parse(text)
		d.Claim, d.Private, ok, want = id, true, err == nil, "a claim, "+claim.Prefix+"ID"
	case HeaderAttachments:
		d.Attachments, ok = claims(v)
		want = fmt.Sprintf("an array of up to %d claims, %sID", MaxAttachments, claim.Prefix)
	}
	if ok {
		return ""
	}
	return want
}

const (
	wantInstant = "a number of Unix milliseconds"
	wantFlag    = `a boolean, "true", "false", 1 or 0`
)

func claims(v field.Value) ([]claim.ID, bool) {
	items, ok := texts(v)
	if !ok || len(items) > MaxAttachments {
		return nil, false
	}
	ids := make([]claim.ID, len(items))
	for i, item := range items {
		var err error
		ids[i], err = claim.Parse(item)
		if err != nil {
			return nil, false
		}
	}
	return ids, true
}

// Public returns the headers without those that consumers must not see.
func Public(headers field.Table) field.Table {
	return headers.Without(HeaderBCC, HeaderClaim, HeaderClaimSize)
}

// Schedule returns when a message that arrives now is due, or 0 for at once, and when it expires,
// or 0 for never. delayed says whether it came through a delayed exchange.
func (d *Directions) Schedule(now int64, delayed bool) (due, expiresAt int64) {
	due = max(now, d.IgnoreUntil)
	if delayed {
		due = max(due, now+d.Delay)
	}
	expiresAt = d.ExpiresAt
	if d.TTL >= 0 && (expiresAt == 0 || due+d.TTL < expiresAt) {
		expiresAt = due + d.TTL
	}
	return DueAt(now, due, expiresAt), expiresAt
}

// DueAt returns the time until which to defer a message, or 0 for not at all. One that expires
// sooner is woken then, in order to expire on time.
func DueAt(now, due, expiresAt int64) int64 {
	if expiresAt != 0 {
		due = min(due, expiresAt)
	}
	if due <= now {
		return 0
	}
	return due
}
