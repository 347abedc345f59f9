package link

import (
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// MaxProperties is the size of the largest encoded envelope: it must fit one frame.
const MaxProperties = wire.DefaultFrameMax - wire.FrameOverhead - wire.HeaderPrefixSize

// A Publish is a message on its way out. Fill sets its slices, which belong to this package.
type Publish struct {
	Exchange, Key    string
	Mandatory        bool
	Properties, Body []byte
	// OnDrop, unless it is nil, is called before the outcome if the broker accepts the message and stores
	// it nowhere. It must not block.
	OnDrop func(duplicate bool)
	buffer *buffer // behind the slices
}

func (p *Publish) dropped(m *wire.Dropped) {
	if p.OnDrop != nil {
		p.OnDrop(m.Duplicate)
	}
}

// A Delivery is a message that has come in. Its slices belong to the receiver.
type Delivery struct {
	Tag              uint64
	Redelivered      bool
	Exchange, Key    string
	Properties, Body []byte
	ArrivedAt        time.Time // set only if the properties have a relative expiration
}

// hasExpiration looks at the flags that lead the properties, to spare most deliveries a clock reading.
func hasExpiration(properties []byte) bool { return len(properties) > 0 && properties[0]&1 != 0 }

// refusal drops the code's name from the text, because the error adds it again.
func refusal(code reply.Code, text string) error {
	return &reply.Error{Code: code, Text: strings.TrimPrefix(text, code.String()+" - ")}
}
