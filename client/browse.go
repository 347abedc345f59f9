package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/url"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

const pageSize = 256

// A State is where in its queue a message stands.
type State string

// The states of a message.
const (
	Ready    State = "ready"    // it waits for a consumer
	Deferred State = "deferred" // it is delayed, or waits for a retry
	Unacked  State = "unacked"  // a consumer holds it
)

// A Filter selects the messages that match each of its fields that is set.
type Filter struct {
	// AppSpecific holds tags, of which a message must have one.
	AppSpecific             []uint32
	ID, CorrelationID, Type string
	// All allows an otherwise empty filter in a call that changes messages. Without it, an id that is
	// empty by mistake is an error, and does not select everything.
	All bool
}

func (f Filter) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"message_id": f.ID, "correlation_id": f.CorrelationID, "type": f.Type} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for _, tag := range f.AppSpecific {
		query.Add("app_specific", strconv.FormatUint(uint64(tag), 10))
	}
	return query
}

// Browse yields copies of the messages in one state of a queue, in order, and changes nothing. It reads
// a page at a time, so it is no snapshot. An error is the last thing yielded. A large body is fetched
// when it is read, which fails if the message has been consumed by then.
func (c *Client) Browse(ctx context.Context, queue string, state State, filter Filter) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		query := filter.query()
		query.Set("state", string(cmp.Or(state, Ready)))
		err := checkQueue(queue)
		if err == nil {
			err = eachPage[string](ctx, c, c.http.Path("queues", queue, "messages"), query, func(m *Message) bool { return yield(m, nil) })
		}
		if err != nil {
			yield(nil, failed(fmt.Sprintf("browse queue %q", queue), err))
		}
	}
}

// Peek yields the entries that follow the lookup id after, and ends behind the newest. With 0 it starts
// at the oldest. It takes nothing out, and works like [Client.Browse].
func (j Journal) Peek(ctx context.Context, after uint64, filter Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		c, query := j.client, filter.query()
		query.Set("after", strconv.FormatUint(after, 10))
		err := checkQueue(j.queue)
		if err == nil {
			err = eachPage[uint64](ctx, c, c.http.Path("journals", j.queue), query, func(m *Message) bool { return yield(entryOf(m), nil) })
		}
		if err != nil {
			yield(nil, failed("peek at "+j.String(), err))
		}
	}
}

// newest returns the highest lookup id so far.
func (j Journal) newest(ctx context.Context) (uint64, error) {
	var page struct{ Newest uint64 }
	err := j.client.http.Get(ctx, j.client.http.Path("journals", j.queue)+"?limit=1&truncate=0", &page)
	return page.Newest, err
}

// A listedMessage is the part of the HTTP API's message that the client needs.
type listedMessage struct {
	Exchange    string `json:"exchange"`
	Key         string `json:"routing_key"`
	Redelivered bool   `json:"redelivered"`
	Properties  []byte `json:"properties_base64"`
	Payload     []byte `json:"payload"`
	Claim       string `json:"claim"`
	Size        int64  `json:"payload_bytes"`
}

// eachPage gives use each message of a listing, until use returns false.
func eachPage[Position string | uint64](ctx context.Context, c *Client, path string, query url.Values, use func(*Message) bool) error {
	if !c.publisher.Extended {
		return needsCloakroom("listing messages")
	}
	query.Set("encoding", "amqp")
	query.Set("limit", strconv.Itoa(pageSize))
	for {
		var page struct {
			Messages []listedMessage `json:"messages"`
			Next     *Position       `json:"next"`
		}
		if err := c.http.Get(ctx, path+"?"+query.Encode(), &page); err != nil {
			return err
		}
		for _, l := range page.Messages {
			m, err := c.received(&link.Delivery{Exchange: l.Exchange, Key: l.Key, Redelivered: l.Redelivered, Properties: l.Properties, Body: l.Payload})
			if err != nil {
				return err
			}
			if l.Claim != "" {
				m.Body = Data{claim: l.Claim, size: l.Size, client: c, names: names{claims: m.attachments, known: true, attached: true}}
			}
			if !use(m) {
				return nil
			}
		}
		if page.Next == nil {
			return nil
		}
		query.Set("after", fmt.Sprint(*page.Next))
	}
}
