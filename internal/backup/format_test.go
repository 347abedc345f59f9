package backup

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// framed gives right checksums to frames that are each a kind, a length of one byte and a payload.
func framed(script []byte) []byte {
	var stream bytes.Buffer
	w := newFrameWriter(&stream)
	for len(script) >= 2 {
		payload := script[2:min(len(script), 2+int(script[1]))]
		_ = w.frame(script[0], payload)
		script = script[2+len(payload):]
	}
	_ = w.out.Flush()
	return stream.Bytes()
}

const (
	packFrame = "P\x10" + "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x02"
	sample    = "M\x0b" + `{"packs":1}` + "D\x05stateC\x00" + packFrame + "D\x03badA\x00" + packFrame + "D\x02goD\x02odC\x00" + "S\x02{}"
)

func verify(stream []byte) error {
	r, err := NewReader(bytes.NewReader(stream))
	if err == nil {
		_, err = r.Verify()
	}
	return err
}

func TestAWithdrawnCopyOfAPackNeverEnds(t *testing.T) {
	r, err := NewReader(bytes.NewReader(framed([]byte(sample))))
	if err != nil || r.section(func(io.Reader) error { return nil }) != nil {
		t.Fatal(err)
	}
	var whole []string
	report, err := r.packs(func(id claim.PackID, data io.Reader) error {
		text, err := io.ReadAll(data)
		if err == nil && id == (claim.PackID{Term: 1, Seq: 2}) {
			whole = append(whole, string(text))
		}
		return err
	})
	if err != nil || report.Packs != 1 || len(whole) != 1 || whole[0] != "good" {
		t.Errorf("read %q, %+v, %v", whole, report, err)
	}
}

func TestEveryTruncationAndEveryFlippedBitIsRefused(t *testing.T) {
	good := framed([]byte(sample))
	if err := verify(good); err != nil {
		t.Fatal(err)
	}
	for i := range 8 * len(good) {
		flipped := bytes.Clone(good)
		flipped[i/8] ^= 1 << (i % 8)
		for _, stream := range [][]byte{good[:i/8], flipped} {
			if err := verify(stream); !errors.Is(err, ErrBad) {
				t.Fatalf("%q: %v", stream, err)
			}
		}
	}
}

func TestARefusalSaysWhy(t *testing.T) {
	for want, stream := range map[string]string{
		"a later release":   magic + "\x02",
		"gzip":              "\x1f\x8b\x08 and so on",
		"was not made by":   `{"queues": []}`,
		"follows its end":   string(framed([]byte(sample))) + "\n",
		"finish it: no way": string(framed([]byte("M\x02{}F\x06no way"))),
		"withdrawn":         string(framed([]byte("M\x02{}A\x00"))),
		"out of place":      string(framed([]byte("M\x02{}S\x02{}"))),
	} {
		if err := verify([]byte(stream)); !errors.Is(err, ErrBad) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, script []byte) {
		if err := verify(append([]byte(magic+"\x01"), script...)); err != nil && !errors.Is(err, ErrBad) {
			t.Errorf("unframed: %v", err)
		}
		stream := framed(script)
		err := verify(stream)
		if err == nil {
			err = verify(stream[:len(stream)-1])
		}
		if !errors.Is(err, ErrBad) {
			t.Errorf("%q: %v", stream, err)
		}
	})
}
