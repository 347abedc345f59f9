package client

import (
	"reflect"
	"strings"
)

const contentTypeJSON = "application/json"

// A Codec encodes bodies in a format other than JSON, such as protobuf. See [Dialer.Codecs]. It must be
// safe for concurrent use.
type Codec interface {
	// ContentType labels what the codec has encoded, and picks it for what is received.
	ContentType() string
	// Describe reports whether the codec takes a value, which may come as a pointer. If its format has
	// a name for the value's type, that becomes the QualifiedType; with "" the Go type's stays.
	Describe(value any) (qualifiedType string, ok bool)
	Marshal(value any) ([]byte, error)
	// Unmarshal gets a pointer to a value that is no pointer itself.
	Unmarshal(body []byte, pointer any) error
}

// codecFor returns the first codec that takes value, or nil for JSON.
func (c *Client) codecFor(value any) (_ Codec, qualifiedType string) {
	for _, codec := range c.options.Codecs {
		if qualifiedType, ok := codec.Describe(value); ok {
			return codec, qualifiedType
		}
	}
	return nil, ""
}

// decoderFor returns the codec that reads m into pointer, or nil for JSON, and what to give it.
func (m *Message) decoderFor(pointer any) (_ Codec, target any, qualifiedType string) {
	if m.client == nil {
		return nil, nil, ""
	}
	for _, codec := range m.client.options.Codecs {
		if !strings.EqualFold(mediaType(codec.ContentType()), mediaType(m.ContentType)) {
			continue
		}
		if qualifiedType, ok := codec.Describe(sampleOf(reflect.TypeOf(pointer))); ok {
			return codec, innermost(reflect.ValueOf(pointer)).Interface(), qualifiedType
		}
	}
	return nil, nil, ""
}

// sampleOf returns a pointer to a zero value of t, or of what t points to.
func sampleOf(t reflect.Type) any {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	return reflect.New(t).Interface()
}

// innermost follows a pointer to pointers, and fills in those that are nil.
func innermost(pointer reflect.Value) reflect.Value {
	for next := pointer.Elem(); next.Kind() == reflect.Pointer && next.Type().Name() == ""; next = pointer.Elem() {
		if next.IsNil() {
			next.Set(reflect.New(next.Type().Elem()))
		}
		pointer = next
	}
	return pointer
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.TrimSpace(media)
}

func isJSON(contentType string) bool {
	media := strings.ToLower(mediaType(contentType))
	return media == contentTypeJSON || strings.HasSuffix(media, "+json")
}
