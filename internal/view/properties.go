package view

import (
	"encoding/base64"
	"fmt"
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// PropertiesOf returns the JSON form of a message's properties.
func PropertiesOf(p message.Properties) Properties {
	return Properties{
		ContentType: string(p.ContentType), ContentEncoding: string(p.ContentEncoding), Headers: p.Headers,
		DeliveryMode: p.DeliveryMode, Priority: p.Priority, CorrelationID: string(p.CorrelationID), ReplyTo: string(p.ReplyTo),
		Expiration: string(p.Expiration), MessageID: string(p.MessageID), Timestamp: p.Timestamp, Type: string(p.Type),
		UserID: string(p.UserID), AppID: string(p.AppID), ClusterID: string(p.ClusterID),
	}
}

// Parsed is the reverse of PropertiesOf. It refuses a text that AMQP cannot carry.
func (p *Properties) Parsed() (_ message.Properties, err error) {
	short := func(key, text string) []byte {
		if len(text) > math.MaxUint8 && err == nil {
			err = fmt.Errorf("properties.%s: want up to %d bytes, not %d", key, math.MaxUint8, len(text))
		}
		if text == "" {
			return nil
		}
		return []byte(text)
	}
	parsed := message.Properties{
		ContentType: short("content_type", p.ContentType), ContentEncoding: short("content_encoding", p.ContentEncoding),
		Headers: p.Headers, DeliveryMode: p.DeliveryMode, Priority: p.Priority, Timestamp: p.Timestamp,
		CorrelationID: short("correlation_id", p.CorrelationID), ReplyTo: short("reply_to", p.ReplyTo),
		Expiration: short("expiration", p.Expiration), MessageID: short("message_id", p.MessageID), Type: short("type", p.Type),
		UserID: short("user_id", p.UserID), AppID: short("app_id", p.AppID), ClusterID: short("cluster_id", p.ClusterID),
	}
	return parsed, err
}

// DecodePayload returns the body that a payload in one of the encodings stands for.
func DecodePayload(payload, encoding string) ([]byte, error) {
	switch encoding {
	case EncodingString:
		return []byte(payload), nil
	case EncodingBase64:
		body, err := base64.StdEncoding.DecodeString(payload)
		if err != nil {
			return nil, fmt.Errorf("payload: %w", err)
		}
		return body, nil
	}
	return nil, fmt.Errorf("payload_encoding: want string or base64, not %.40q", encoding)
}
