package message

import (
	"math"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// The headers that a sender may set.
const (
	HeaderCC                = "CC"
	HeaderBCC               = "BCC"
	HeaderReceivedID        = "x-received-id"
	HeaderIgnoreUntil       = "x-ignore-until"
	HeaderDelay             = "x-delay"
	HeaderExpiresAt         = "x-expires-at"
	HeaderSentAt            = "x-sent-at"
	HeaderFailures          = "x-failures"
	HeaderQualifiedType     = "x-qualified-type"
	HeaderJournal           = "x-journal"
	HeaderAppSpecific       = "x-app-specific"
	HeaderClaim             = "x-claim"
	HeaderAttachments       = "x-attachments"
	HeaderStreamFilterValue = "x-stream-filter-value"
)

// The headers that the broker adds.
const (
	HeaderClaimSize      = "x-claim-size"
	HeaderDeath          = "x-death"
	HeaderDeliveryCount  = "x-delivery-count"
	HeaderLookupID       = "x-lookup-id"
	HeaderConsumedAt     = "x-consumed-at"
	HeaderConsumedBy     = "x-consumed-by"
	HeaderJournalGap     = "x-journal-gap"
	HeaderBodyDropped    = "x-body-dropped"
	HeaderScheduledAt    = "x-scheduled-at"
	HeaderStreamOffset   = "x-stream-offset"
	HeaderBodyDamaged    = "x-body-damaged"
	HeaderHeadersDropped = "x-headers-dropped"
)

// Number reads an integer of any width, a whole float or a decimal string.
func Number(v field.Value) (int64, bool) {
	if n, ok := v.Int(); ok {
		return n, true
	}
	if f, ok := v.Float(); ok {
		return int64(f), f == math.Trunc(f) && math.Abs(f) < math.MaxInt64
	}
	text, ok := v.Text()
	n, err := strconv.ParseInt(text, 10, 64)
	return n, ok && err == nil
}

// Millis is Number for a time, whose fraction is cut off.
func Millis(v field.Value) (int64, bool) {
	if n, ok := Number(v); ok {
		return n, true
	}
	f, ok := v.Float()
	if text, isText := v.Text(); isText {
		var err error
		f, err = strconv.ParseFloat(text, 64)
		ok = err == nil
	}
	return int64(f), ok && math.Abs(f) < math.MaxInt64
}

// Flag reads a boolean, "true" or "false", or the number 1 or 0.
func Flag(v field.Value) (value, ok bool) {
	if value, ok := v.Bool(); ok {
		return value, true
	}
	if text, _ := v.Text(); text == "true" || text == "false" {
		return text == "true", true
	}
	n, ok := Number(v)
	return n == 1, ok && (n == 0 || n == 1)
}

// Tag reads a value of x-app-specific.
func Tag(v field.Value) (uint32, bool) {
	n, ok := Number(v)
	return uint32(n), ok && n >= 0 && n <= math.MaxUint32
}

// texts returns the strings in an array, and reports whether it holds nothing else.
func texts(v field.Value) ([]string, bool) {
	items, all := v.Array()
	found := make([]string, 0, len(items))
	for _, item := range items {
		if text, ok := item.Text(); ok {
			found = append(found, text)
		} else {
			all = false
		}
	}
	return found, all
}

func textArray(items []string) field.Value {
	values := make([]field.Value, len(items))
	for i, item := range items {
		values[i] = field.String(item)
	}
	return field.Array(values...)
}
