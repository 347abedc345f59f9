package message

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func withHeader(name string, v field.Value) *Properties {
	return &Properties{Headers: field.Table(nil).Append(name, v)}
}

func TestANumberIsReadInEveryForm(t *testing.T) {
	for _, v := range []field.Value{
		{Type: field.TypeInt8, Raw: []byte{42}}, {Type: field.TypeUint8, Raw: []byte{42}},
		{Type: field.TypeInt16, Raw: []byte{0, 42}}, {Type: field.TypeUint16, Raw: []byte{0, 42}},
		{Type: field.TypeInt32, Raw: []byte{0, 0, 0, 42}}, {Type: field.TypeUint32, Raw: []byte{0, 0, 0, 42}},
		{Type: field.TypeFloat32, Raw: []byte{0x42, 0x28, 0, 0}}, {Type: field.TypeDecimal, Raw: []byte{1, 0, 0, 1, 0xa4}},
		field.Int64(42), field.Float64(42), field.String("42"), field.Bytes([]byte("42")),
	} {
		if n, ok := Number(v); n != 42 || !ok {
			t.Errorf("the %s reads as %d, %v", v.TypeName(), n, ok)
		}
	}
}

func TestHeadersBecomeDirections(t *testing.T) {
	id := claim.New(time.Now())
	for _, c := range []struct {
		name  string
		value field.Value
		want  Directions
	}{
		{HeaderIgnoreUntil, field.Int64(5), Directions{IgnoreUntil: 5}},
		{HeaderIgnoreUntil, field.Int64(time.Time{}.UnixMilli()), Directions{}},
		{HeaderIgnoreUntil, field.Int64(math.MaxInt64), Directions{IgnoreUntil: MaxMillis}},
		{HeaderIgnoreUntil, field.Void(), Directions{}},
		{HeaderExpiresAt, field.String("253402300799999"), Directions{ExpiresAt: 253402300799999}},
		{HeaderExpiresAt, field.Int64(0), Directions{ExpiresAt: 1}},
		{HeaderExpiresAt, field.Float64(7.9), Directions{ExpiresAt: 7}},
		{HeaderIgnoreUntil, field.String("1700000000000.25"), Directions{IgnoreUntil: 1700000000000}},
		{HeaderDelay, field.Float64(300.5), Directions{Delay: 300}},
		{HeaderDelay, field.Int64(-5), Directions{}},
		{HeaderSentAt, field.String("noon"), Directions{}},
		{HeaderFailures, field.Int64(3), Directions{}},
		{HeaderJournal, field.String("true"), Directions{Journal: true}},
		{HeaderJournal, field.Int64(1), Directions{Journal: true}},
		{HeaderJournal, field.Bool(false), Directions{NoJournal: true}},
		{HeaderAppSpecific, field.Int64(math.MaxUint32), Directions{Tag: math.MaxUint32}},
		{HeaderBCC, field.Array(field.String("a"), field.Int64(1)), Directions{BCC: []string{"a"}, Private: true}},
		{HeaderClaim, field.String(id.String()), Directions{Claim: id, Private: true}},
		{HeaderAttachments, field.Array(field.String(id.String())), Directions{Attachments: []claim.ID{id}}},
		{"x-unknown", field.Float64(math.NaN()), Directions{}},
	} {
		got, err := ReadDirections(withHeader(c.name, c.value))
		c.want.TTL = -1
		equal(t, c.name+" "+c.value.String(), got, c.want)
		equal(t, "error", err, nil)
	}
}

func TestAMalformedValueIsRefusedWithItsNameAndTheAcceptedForm(t *testing.T) {
	refused := func(name string, p *Properties) {
		_, err := ReadDirections(p)
		refused, ok := errors.AsType[*refusal.Error](err)
		if !ok || refused.Kind != refusal.Invalid || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "want ") {
			t.Errorf("%s in %+v: got %v", name, p, err)
		}
	}
	for name, values := range map[string][]field.Value{
		HeaderIgnoreUntil: {field.String(""), field.String("NaN"), field.Float64(math.NaN()), field.Float64(1e300), field.Timestamp(time.Now())},
		HeaderExpiresAt:   {field.Int64(-1), field.Bool(true), field.String("99999999999999999999")},
		HeaderJournal:     {field.String("yes"), field.Int64(2)},
		HeaderCC:          {field.String("key")},
		HeaderClaim:       {field.String(claim.Prefix + "short"), field.Int64(1)},
		HeaderAttachments: {field.Array(field.String("file.pdf"))},
	} {
		for _, v := range values {
			refused(name, withHeader(name, v))
		}
	}
	for _, expiration := range []string{"", "-1", "1.5", "5s"} {
		refused("expiration", &Properties{Expiration: []byte(expiration)})
	}
}

func TestSchedule(t *testing.T) {
	const now = 1000
	for name, c := range map[string]struct {
		Directions
		delayed      bool
		due, expires int64
	}{
		"nothing":                          {Directions{TTL: -1}, false, 0, 0},
		"deferred to the past":             {Directions{TTL: 5, IgnoreUntil: 900}, false, 0, 1005},
		"a TTL starts when due":            {Directions{TTL: 5, IgnoreUntil: 2000}, false, 2000, 2005},
		"the sooner expiry wins":           {Directions{TTL: 500, ExpiresAt: 1200}, false, 0, 1200},
		"woken in order to expire":         {Directions{TTL: -1, IgnoreUntil: 2000, ExpiresAt: 1500}, false, 1500, 1500},
		"a delay needs a delayed exchange": {Directions{TTL: -1, Delay: 50}, false, 0, 0},
		"the later deferral wins":          {Directions{TTL: -1, Delay: 50, IgnoreUntil: 1020}, true, 1050, 0},
		"the longest waits do not wrap":    {Directions{TTL: MaxMillis, Delay: MaxMillis}, true, now + MaxMillis, now + 2*MaxMillis},
	} {
		due, expires := c.Schedule(now, c.delayed)
		equal(t, name, []int64{due, expires}, []int64{c.due, c.expires})
	}
}
