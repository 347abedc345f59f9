package api

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	maxGetCount = 100_000
	// maxTextPayload is the largest payload that is held whole to see whether it is text. Others stream as base64.
	maxTextPayload = 16 << 20
)

type getRequest struct {
	Count    int    `json:"count"`
	AckMode  string `json:"ackmode"`
	Encoding string `json:"encoding"`
	Truncate *int64 `json:"truncate"`
}

// ackModes settle every delivery of a channel.
var ackModes = map[string]func(*session.Channel) error{
	"ack_requeue_true":     func(ch *session.Channel) error { return ch.Release(0, true) },
	"ack_requeue_false":    func(ch *session.Channel) error { return ch.Ack(0, true) },
	"reject_requeue_true":  func(ch *session.Channel) error { return ch.Nack(0, true, true) },
	"reject_requeue_false": func(ch *session.Channel) error { return ch.Nack(0, true, false) },
}

func (r *getRequest) check() error {
	switch {
	case ackModes[r.AckMode] == nil:
		return badRequest("ackmode: want ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false, not %.40q", r.AckMode)
	case r.Encoding != encodingAuto && r.Encoding != view.EncodingBase64:
		return badRequest("encoding: want auto or base64, not %.40q", r.Encoding)
	case r.Count < 0 || r.Count > maxGetCount:
		return badRequest("count: want a whole number from 0 to %d, not %d", maxGetCount, r.Count)
	case r.Truncate != nil && *r.Truncate < 0:
		return badRequest("truncate: want a number of bytes, not %d", *r.Truncate)
	}
	return nil
}

// getMessages settles what it has sent before it ends the array. So a client that is cut off on the
// way loses nothing, and one that has read the end finds the queue changed.
func getMessages(c *Call, s *admin.Session) error {
	r := getRequest{Count: 1, Encoding: encodingAuto}
	if err := Read(c, &r); err != nil {
		return err
	}
	if err := r.check(); err != nil {
		return err
	}
	out := &outlet{}
	ch, err := s.OpenChannel(1, out)
	if err != nil {
		return err
	}
	sent := 0
	for ; sent < r.Count; sent++ {
		got, err := ch.Get(c.path("queue"), false)
		if err == nil && !got {
			break
		}
		if err == nil {
			err = c.sendGot(&out.got, &r, sent == 0)
		}
		if err != nil && sent == 0 && !errors.Is(err, errCut) {
			return err
		}
		if err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	if sent == 0 {
		return Send(c, http.StatusOK, []view.Envelope{})
	}
	if http.NewResponseController(c.Writer).Flush() != nil || c.Request.Context().Err() != nil || cmp.Or(ackModes[r.AckMode](ch), ch.Sync()) != nil {
		panic(http.ErrAbortHandler)
	}
	_, _ = io.WriteString(c.Writer, "]\n")
	return nil
}

// errCut means that a response has begun and cannot go on.
var errCut = errors.New("the response was cut")

func (c *Call) sendGot(d *session.Delivery, r *getRequest, first bool) error {
	var body io.Reader = bytes.NewReader(d.Body)
	if d.Blob != nil {
		defer d.Blob.Close()
		reader, err := d.Blob.Open(c.Request.Context())
		if errors.Is(err, packs.ErrDamaged) || errors.Is(err, packs.ErrMissing) {
			d.Blob.Damaged(err)
		}
		if err != nil {
			return unreadable(err)
		}
		defer reader.Close()
		body = reader
	}
	var properties message.Properties
	_ = properties.Parse(d.Properties) // they were checked when the message was published
	head, err := marshal(struct {
		view.Envelope
		MessageCount int64 `json:"message_count"`
	}{view.Envelope{
		Exchange: string(d.Exchange), RoutingKey: string(d.RoutingKey), Redelivered: d.Redelivered, Properties: view.PropertiesOf(properties), PayloadBytes: d.Size,
	}, d.Remaining})
	if err != nil {
		return err
	}
	size, separator := d.Size, ","
	if r.Truncate != nil {
		size = min(size, *r.Truncate)
	}
	if first {
		separator = "["
		c.Writer.Header().Set("Content-Type", "application/json")
	}
	_, err = fmt.Fprintf(c.Writer, `%s%s,"payload":`, separator, bytes.TrimSuffix(head, []byte("}")))
	if err != nil || writePayload(c.Writer, body, size, size < d.Size, r.Encoding == encodingAuto) != nil {
		return errCut
	}
	return nil
}

func writePayload(w io.Writer, body io.Reader, size int64, cut, auto bool) error {
	if size > maxTextPayload {
		_, _ = io.WriteString(w, `"`) // a failure comes back from the next write too
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		if _, err := io.CopyN(encoder, body, size); err != nil {
			return err
		}
		_ = encoder.Close()
		_, err := io.WriteString(w, `","payload_encoding":"base64"}`)
		return err
	}
	whole := make([]byte, size)
	if _, err := io.ReadFull(body, whole); err != nil {
		return err
	}
	payload, encoding := encodePayload(whole, cut, auto)
	quoted, _ := marshal(payload) // a string always encodes
	_, err := fmt.Fprintf(w, `%s,"payload_encoding":%q}`, quoted, encoding)
	return err
}
