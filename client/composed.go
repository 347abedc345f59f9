package client

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A Composed is a message that is ready to be stored.
type Composed struct {
	To       Address
	ID, Type string
	// Encoded is all that a [Courier] needs, apart from what went to the [Keep]. Later releases can read it.
	Encoded []byte
}

// storedFormat leads Composed.Encoded, which waits in users' databases through upgrades.
const storedFormat = 1

// A storedMessage is what Composed.Encoded holds.
type storedMessage struct {
	link.Publish
	blobs []storedBlob // by the index that the Keep was given
}

// A storedBlob is a value that is uploaded when its message is sent.
type storedBlob struct {
	// standIn is in the properties and the body where the claim will be. All claims have one length, so
	// the exchange leaves every length prefix right.
	standIn     string
	size        int64
	lease       time.Duration
	namesOthers bool // it is the body, and holds the stand-ins of attachments
}

func (m *storedMessage) encode() []byte {
	b := append(make([]byte, 0, len(m.Properties)+len(m.Body)+128), storedFormat)
	b = varint.AppendFlags(varint.AppendBytes(varint.AppendBytes(b, m.Exchange), m.Key), m.Mandatory)
	b = varint.AppendUint(varint.AppendBytes(varint.AppendBytes(b, m.Properties), m.Body), uint64(len(m.blobs)))
	for _, blob := range m.blobs {
		b = varint.AppendInts(varint.AppendBytes(b, blob.standIn), blob.size, blob.lease.Milliseconds())
		b = varint.AppendFlags(b, blob.namesOthers)
	}
	return b
}

// decodeStored returns views into encoded.
func decodeStored(encoded []byte) (m storedMessage, err error) {
	r := varint.NewReader(encoded)
	if format := r.Byte(); format != storedFormat {
		return m, invalid("the stored message has the format %d, and this release reads only %d", format, storedFormat)
	}
	m.Exchange, m.Key = string(r.Bytes()), string(r.Bytes())
	r.Flags(&m.Mandatory)
	m.Properties, m.Body = r.Bytes(), r.Bytes()
	for range r.Count() {
		blob := storedBlob{standIn: string(r.Bytes()), size: r.Int(), lease: time.Duration(r.Int()) * time.Millisecond}
		r.Flags(&blob.namesOthers)
		if _, err := claim.Parse(blob.standIn); err != nil || blob.size < 0 {
			return m, invalid("the stored message is damaged")
		}
		m.blobs = append(m.blobs, blob)
	}
	if r.Err() != nil || len(r.Rest()) > 0 {
		return m, invalid("the stored message is damaged")
	}
	return m, checkNames("exchange or key", m.Exchange, m.Key)
}
