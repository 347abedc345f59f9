package settings

import (
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// MaxTags bounds a spy's filter.
const MaxTags = 256

// Consumer is what the arguments of basic.consume ask for. A number may be None.
type Consumer struct {
	Priority   int64
	ClaimAbove int64
	Timeout    int64
	Retry      queue.Retry
	// Link names the link between brokers that the consumer is, if it is one.
	Link string
	// Reading is for a spy.
	journal.Reading
}

// DefaultConsumer is the settings of a consumer with no arguments, and of basic.get.
func DefaultConsumer() Consumer {
	return Consumer{ClaimAbove: None, Timeout: None, Retry: queue.Retry{Limit: None}, Reading: journal.Reading{FromID: None}}
}

// ForConsumer reads the arguments of basic.consume. Unknown ones are ignored.
func ForConsumer(arguments field.Table) (Consumer, error) {
	c := DefaultConsumer()
	for name, v := range arguments.All() {
		if want := c.read(string(name), v); want != "" {
			return c, invalid("consumer arg", string(name), v, want)
		}
	}
	return c, nil
}

func (c *Consumer) read(name string, v field.Value) (want string) {
	switch name {
	case "x-priority":
		var ok bool
		c.Priority, ok = message.Number(v)
		if !ok {
			return "a whole number"
		}
	case "x-link":
		c.Link, _ = v.Text()
	case "x-claim-above":
		return readNumber(&c.ClaimAbove, v, 0, "bytes")
	case "x-consumer-timeout":
		return readNumber(&c.Timeout, v, 1, "milliseconds")
	case "x-retry-delays":
		return readDelays(&c.Retry.DelaysMillis, v)
	case "x-delivery-limit":
		return readLimit(&c.Retry, v)
	case "x-offset":
		text, _ := v.Text()
		c.FromNext = text == "next"
		if !c.FromNext && text != "first" && readNumber(&c.FromID, v, 0, "") != "" {
			return `"first", "next" or a lookup id`
		}
	case "x-cursor":
		c.Cursor, _ = v.Text()
		if c.Cursor == "" || len(c.Cursor) > maxName {
			return fmt.Sprintf("a name of 1 to %d bytes", maxName)
		}
	case message.HeaderAppSpecific:
		return c.readTags(v)
	}
	return ""
}

func (c *Consumer) readTags(v field.Value) (want string) {
	values, isArray := v.Array()
	if !isArray {
		values = []field.Value{v}
	}
	for _, value := range values {
		if tag, ok := message.Tag(value); ok {
			c.Tags = append(c.Tags, tag)
		}
	}
	if len(c.Tags) != len(values) || len(values) == 0 || len(values) > MaxTags {
		return fmt.Sprintf("a whole number from 0 to 4294967295, or an array of 1 to %d of them", MaxTags)
	}
	return ""
}
