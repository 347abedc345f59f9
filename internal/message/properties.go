package message

import (
	"encoding/binary"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// Properties are the fourteen properties of AMQP's basic class.
//
// A field is present if it is not nil or not zero, and also if it arrived as an explicit zero. After
// Parse the slices are views into the parsed bytes. The caller keeps short strings within 255 bytes.
type Properties struct {
	ContentType     []byte
	ContentEncoding []byte
	Headers         field.Table
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   []byte
	ReplyTo         []byte
	Expiration      []byte
	MessageID       []byte
	Timestamp       uint64 // Unix seconds
	Type            []byte
	UserID          []byte
	AppID           []byte
	ClusterID       []byte

	explicitZeros uint16 // the flags of the numbers that arrived as zero
}

// The presence flags, in the order of the properties on the wire.
const (
	flagContentType uint16 = 0x8000 >> iota
	flagContentEncoding
	flagHeaders
	flagDeliveryMode
	flagPriority
	flagCorrelationID
	flagReplyTo
	flagExpiration
	flagMessageID
	flagTimestamp
	flagType
	flagUserID
	flagAppID
	flagClusterID

	flagsUnknown = flagClusterID - 1
)

// Parse replaces p with the properties in b, which starts at the flags. It allocates nothing.
func (p *Properties) Parse(b []byte) error {
	if len(b) < 2 {
		return refusal.Errorf(refusal.Malformed, "the content header has no property flags")
	}
	r := propertyReader{flags: binary.BigEndian.Uint16(b), rest: b[2:]}
	if r.flags&flagsUnknown != 0 {
		return refusal.Errorf(refusal.Malformed, "the property flags %#04x name a property that the basic class lacks", r.flags)
	}
	p.ContentType = r.sized(flagContentType, 1)
	p.ContentEncoding = r.sized(flagContentEncoding, 1)
	p.Headers = r.sized(flagHeaders, 4)
	p.DeliveryMode = uint8(r.number(flagDeliveryMode, 1))
	p.Priority = uint8(r.number(flagPriority, 1))
	p.CorrelationID = r.sized(flagCorrelationID, 1)
	p.ReplyTo = r.sized(flagReplyTo, 1)
	p.Expiration = r.sized(flagExpiration, 1)
	p.MessageID = r.sized(flagMessageID, 1)
	p.Timestamp = r.number(flagTimestamp, 8)
	p.Type = r.sized(flagType, 1)
	p.UserID = r.sized(flagUserID, 1)
	p.AppID = r.sized(flagAppID, 1)
	p.ClusterID = r.sized(flagClusterID, 1)
	p.explicitZeros = r.zeros
	if r.short || len(r.rest) > 0 {
		return refusal.Errorf(refusal.Malformed, "the properties do not match the size of their content header")
	}
	_, err := field.ParseTable(p.Headers)
	return err
}

// Append appends the flags and the properties. What Parse read comes out byte for byte.
func (p *Properties) Append(dst []byte) []byte {
	w := propertyWriter{buf: append(dst, 0, 0), flags: p.explicitZeros}
	w.text(flagContentType, p.ContentType)
	w.text(flagContentEncoding, p.ContentEncoding)
	if p.Headers != nil {
		w.flags |= flagHeaders
		w.buf = append(binary.BigEndian.AppendUint32(w.buf, uint32(len(p.Headers))), p.Headers...)
	}
	w.number(flagDeliveryMode, 1, uint64(p.DeliveryMode))
	w.number(flagPriority, 1, uint64(p.Priority))
	w.text(flagCorrelationID, p.CorrelationID)
	w.text(flagReplyTo, p.ReplyTo)
	w.text(flagExpiration, p.Expiration)
	w.text(flagMessageID, p.MessageID)
	w.number(flagTimestamp, 8, p.Timestamp)
	w.text(flagType, p.Type)
	w.text(flagUserID, p.UserID)
	w.text(flagAppID, p.AppID)
	w.text(flagClusterID, p.ClusterID)
	binary.BigEndian.PutUint16(w.buf[len(dst):], w.flags)
	return w.buf
}

type propertyReader struct {
	rest         []byte
	flags, zeros uint16
	short        bool // a property ran past the end
}

func (r *propertyReader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.short, r.rest = true, nil
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *propertyReader) bigEndian(width uint64) (n uint64) {
	for _, b := range r.take(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

// sized reads bytes that follow their length, which is width bytes wide.
func (r *propertyReader) sized(flag uint16, width uint64) []byte {
	if r.flags&flag == 0 {
		return nil
	}
	return r.take(r.bigEndian(width))
}

func (r *propertyReader) number(flag uint16, width uint64) uint64 {
	if r.flags&flag == 0 {
		return 0
	}
	n := r.bigEndian(width)
	if n == 0 {
		r.zeros |= flag
	}
	return n
}

type propertyWriter struct {
	buf   []byte
	flags uint16
}

func (w *propertyWriter) text(flag uint16, s []byte) {
	if s != nil {
		n := min(len(s), field.MaxName)
		w.flags |= flag
		w.buf = append(append(w.buf, byte(n)), s[:n]...)
	}
}

func (w *propertyWriter) number(flag uint16, width int, n uint64) {
	if n == 0 && w.flags&flag == 0 {
		return
	}
	w.flags |= flag
	for shift := 8 * (width - 1); shift >= 0; shift -= 8 {
		w.buf = append(w.buf, byte(n>>shift))
	}
}
