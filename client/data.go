package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// maxInMemory is the most that is read into one slice.
const maxInMemory = 1 << 30

// Data is a string, bytes or a stream of any size. Use it as a field of a message, at any depth and also
// in slices and maps. On send a small value stays in the JSON, and a large one is uploaded and attached
// to the message. The receiver reads both in the same way. The zero Data has no value.
//
// In JSON it is null, or an object with MassTransit's keys "data-ref", "text" and "data".
type Data struct {
	form   form
	inline []byte
	stream *stream
	claim  string  // set if a store has the content, which may be inline too
	size   int64   // of the blob; 0 if unknown
	client *Client // reads the claim
	names  names
}

// A form says how a Data holds its content locally.
type form uint8

const (
	formNone form = iota
	formBytes
	formText
	formStream
)

// Text returns data that holds s.
func Text(s string) Data { return Data{form: formText, inline: []byte(s)} }

// Bytes returns data that holds b, and does not copy it.
func Bytes(b []byte) Data { return Data{form: formBytes, inline: b} }

// Stream returns data that holds what r yields from now on. It is read when it is sent, and not closed.
// If r can seek, each send reads it afresh; if not, later sends reuse what the first one made of it.
func Stream(r io.Reader) Data {
	if r == nil {
		return Data{}
	}
	return Data{form: formStream, stream: newStream(r)}
}

// HasValue reports whether there is content, even if it is empty.
func (d Data) HasValue() bool { return d.form != formNone || d.claim != "" }

// Claim returns the name of the blob that holds the content, or "" if none does.
func (d Data) Claim() string { return d.claim }

// Open returns a reader at the start of the content; each call gives a new one. A blob is fetched as it
// is read, and a dropped connection resumes where it was. ctx covers the reads too, and Close
// interrupts one.
func (d Data) Open(ctx context.Context) (io.ReadSeekCloser, error) {
	switch d.form {
	case formBytes, formText:
		return nopCloser{bytes.NewReader(d.inline)}, nil
	case formStream:
		return d.stream.open(ctx)
	}
	size, err := d.Size(ctx)
	if err != nil {
		return nil, err
	}
	return blobReader{d.client.http.Download(ctx, d.claim, size), d.claim}, nil
}

// Size returns the length of the content in bytes.
func (d Data) Size(ctx context.Context) (int64, error) {
	switch {
	case d.form == formStream:
		r, err := d.stream.open(ctx)
		if err != nil {
			return 0, err
		}
		defer r.Close()
		return r.Seek(0, io.SeekEnd)
	case d.form != formNone:
		return int64(len(d.inline)), nil
	case d.claim == "":
		return 0, failed("read data", ErrNoValue)
	case !isClaim(d.claim):
		return 0, failed(fmt.Sprintf("read %.200q", d.claim), ErrForeignClaim)
	case d.client == nil:
		return 0, failed("read "+d.claim, invalid("the data was decoded without a client: use Message.Decode or Client.Blob"))
	case d.size > 0:
		return d.size, nil
	}
	size, err := d.client.http.Size(ctx, d.claim)
	return size, failed("read "+d.claim, err)
}

// Bytes returns the content, which the caller must not change. Over 1 GiB it fails: use [Data.Open].
func (d Data) Bytes(ctx context.Context) ([]byte, error) {
	if d.form == formBytes || d.form == formText {
		return d.inline, nil
	}
	r, err := d.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	size, err := r.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if size > maxInMemory {
		return nil, errTooLargeForMemory()
	}
	if _, err := r.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	content := make([]byte, size)
	if _, err := io.ReadFull(r, content); err != nil {
		return nil, err
	}
	return content, nil
}

func errTooLargeForMemory() error {
	return failed("read data", invalid("more than 1 GiB is not read into memory: stream it"))
}

// Text returns the content as a string. See [Data.Bytes].
func (d Data) Text(ctx context.Context) (string, error) {
	content, err := d.Bytes(ctx)
	return string(content), err
}

// String describes the data for a log, without its content.
func (d Data) String() string {
	switch {
	case d.claim != "":
		return fmt.Sprintf("Data(%q)", d.claim)
	case d.form == formStream:
		return "Data(stream)"
	case d.form == formNone:
		return "Data(none)"
	}
	return fmt.Sprintf("Data(%d bytes)", len(d.inline))
}

type dataJSON struct {
	Ref  string  `json:"data-ref,omitempty"`
	Text *string `json:"text,omitempty"`
	Data []byte  `json:"data,omitzero"`
}

// MarshalJSON writes the data as it stands, and uploads nothing. A stream is an error.
func (d Data) MarshalJSON() ([]byte, error) {
	out := dataJSON{Ref: d.claim}
	switch {
	case !d.HasValue():
		return []byte("null"), nil
	case d.form == formStream:
		return nil, invalid("a stream becomes JSON only in an exported field of a message that is sent")
	case d.form == formText && utf8.Valid(d.inline): // JSON would alter any other text
		out.Text = new(string(d.inline))
	case d.form != formNone:
		out.Data = append([]byte{}, d.inline...)
	}
	return json.Marshal(out)
}

// UnmarshalJSON reads what MarshalJSON, or MassTransit, writes.
func (d *Data) UnmarshalJSON(text []byte) error {
	var in dataJSON
	if err := json.Unmarshal(text, &in); err != nil {
		return fmt.Errorf(`message data must be an object with "data-ref", "text" or "data": %w`, err)
	}
	switch {
	case in.Text != nil:
		*d = Text(*in.Text)
	case in.Data != nil:
		*d = Bytes(in.Data)
	default:
		*d = Data{}
	}
	d.claim = in.Ref
	return nil
}

func isClaim(ref string) bool { return strings.HasPrefix(ref, claim.Prefix) }

type nopCloser struct{ io.ReadSeeker }

func (nopCloser) Close() error { return nil }

// A blobReader gives a download this package's errors.
type blobReader struct {
	io.ReadSeekCloser
	claim string
}

func (r blobReader) Read(p []byte) (int, error) {
	n, err := r.ReadSeekCloser.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // only io.EOF itself ends a stream
		err = failed("read "+r.claim, err)
	}
	return n, err
}
