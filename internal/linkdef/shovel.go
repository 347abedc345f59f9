package linkdef

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// The values of Shovel.DeleteAfter that are no count.
const (
	Never       = -1
	QueueLength = -2
)

// A Shovel moves messages from one place to another.
type Shovel struct {
	From, To End
	Pace
	ConsumerArguments field.Table
	// DeleteAfter is how many messages it moves before it deletes itself.
	DeleteAfter int64
	// ForwardHeaders and TimestampHeader add x-shovelled and x-shovelled-timestamp.
	ForwardHeaders, TimestampHeader bool
	// Properties replace those of each message. See Override.
	Properties field.Table
}

// An End is a queue or an exchange at a broker. A destination may be neither, and then each message keeps its own.
type End struct {
	URIs  []URI
	Queue string
	// Exchange and Key are nil unless they are given.
	Exchange, Key  *string
	QueueArguments field.Table
	// Predeclared means that a missing queue is not made.
	Predeclared bool
}

// ReadShovel also returns a warning for each key that will have no effect.
func ReadShovel(value field.Value) (Shovel, []string, error) {
	r := newReader(value)
	s := Shovel{
		From: r.end("src"), To: r.end("dest"), Pace: r.pace("src-prefetch-count", "prefetch-count"),
		ConsumerArguments: r.object("src-consumer-args"), DeleteAfter: r.deleteAfter(),
		ForwardHeaders: r.flag("dest-add-forward-headers", "add-forward-headers"), TimestampHeader: r.flag("dest-add-timestamp-header", "add-timestamp-header"),
		Properties: r.object("dest-publish-properties", "publish-properties"),
	}
	warnings, err := r.finish("src-consumer-name", "internal", "internal_owner")
	return s, warnings, cmp.Or(err, s.check())
}

func (r *reader) end(side string) End {
	r.choice(side+"-protocol", "amqp091", "local")
	e := End{
		URIs: r.uris(side + "-uri"), Queue: r.text(side + "-queue"), Exchange: r.name(side + "-exchange"), Key: r.name(side + "-exchange-key"),
		QueueArguments: r.object(side + "-queue-args"), Predeclared: r.flag(side + "-predeclared"),
	}
	if e.Queue != "" && e.Exchange != nil && *e.Exchange != "" {
		r.fail(side+"-queue", "either it or "+side+"-exchange, and not both")
	}
	return e
}

func (r *reader) deleteAfter() int64 {
	key, v, given := r.get("src-delete-after", "delete-after")
	text, _ := v.Text()
	n, isNumber := message.Number(v)
	switch {
	case !given || text == "never":
		return Never
	case text == "queue-length":
		return QueueLength
	case !isNumber || n < 0:
		r.fail(key, "never, queue-length or a number of messages")
	}
	return n
}

func (s *Shovel) check() error {
	switch {
	case s.From.Queue == "" && (s.From.Exchange == nil || *s.From.Exchange == ""):
		return errors.New("want src-queue or src-exchange")
	case s.From.Queue != "" && s.From.Queue == s.To.Queue && s.DeleteAfter == Never && s.From.URIs[0].String() == s.To.URIs[0].String():
		return errors.New("src-queue and dest-queue are the same queue, so its messages would go round for ever")
	}
	var p message.Properties
	for key, v := range s.Properties.All() {
		if !override(&p, string(key), v) {
			return fmt.Errorf("dest-publish-properties: %.60q is no property, or has a value that the property cannot take", key)
		}
	}
	if _, err := message.ReadDirections(&p); err != nil {
		return fmt.Errorf("dest-publish-properties: %w", err)
	}
	return nil
}

// WouldCircle reports whether the shovel would take back for ever what it has published, if both its ends were in one virtual host.
func (s *Shovel) WouldCircle() bool {
	from, to := s.From, s.To
	switch {
	case s.DeleteAfter != Never:
		return false
	case to.Queue != "":
		return to.Queue == from.Queue
	case to.Exchange == nil:
		return to.Key == nil
	case *to.Exchange == "":
		return to.Key != nil && *to.Key == from.Queue && from.Queue != ""
	}
	return from.Exchange != nil && *from.Exchange == *to.Exchange && (to.Key == nil || from.Key != nil && *from.Key == *to.Key)
}

// Override gives p the shovel's Properties.
func (s *Shovel) Override(p *message.Properties) {
	for key, v := range s.Properties.All() {
		override(p, string(key), v)
	}
}

func override(p *message.Properties, key string, v field.Value) bool {
	n, isNumber := message.Number(v)
	var text *[]byte
	switch key {
	case "delivery_mode":
		p.DeliveryMode = uint8(n)
		return n == 1 || n == 2
	case "priority":
		p.Priority = uint8(n)
		return isNumber && n >= 0 && n <= math.MaxUint8
	case "timestamp":
		p.Timestamp = uint64(n)
		return isNumber && n >= 0
	case "content_type":
		text = &p.ContentType
	case "content_encoding":
		text = &p.ContentEncoding
	case "correlation_id":
		text = &p.CorrelationID
	case "reply_to":
		text = &p.ReplyTo
	case "expiration":
		text = &p.Expiration
	case "message_id":
		text = &p.MessageID
	case "type":
		text = &p.Type
	case "user_id":
		text = &p.UserID
	case "app_id":
		text = &p.AppID
	case "cluster_id":
		text = &p.ClusterID
	default:
		return false
	}
	given, isText := v.Text()
	*text = []byte(given)
	return isText && len(given) <= maxName
}
