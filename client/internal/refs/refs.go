// Package refs finds the claims that a JSON text names: the values of its "data-ref" keys.
//
// It reads the text in pieces, in constant memory, and checks only enough of the grammar to tell JSON,
// or a series of JSON values, from a file that merely has some in it.
package refs

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

const (
	key = "data-ref"
	// maxString is the length of a claim in which every character is escaped.
	maxString = 6 * (len(claim.Prefix) + 2*claim.IDSize)
	// maxClaims is one more than a message may have, so that the broker refuses a text with too many.
	maxClaims = message.MaxAttachments + 1
)

// In returns the claims that text names.
func In(text []byte) []string {
	if !bytes.Contains(text, []byte(claim.Prefix)) && !bytes.Contains(text, []byte(`\u00`)) {
		return nil // as for nearly every body
	}
	var s Scanner
	s.Scan(text)
	return s.Claims()
}

type place int

const (
	atStart place = iota
	betweenStrings
	inString
	inEscape
	notJSON
)

// A Scanner reads one text. The zero value is ready.
type Scanner struct {
	place    place
	text     []byte // of the current string, cut off behind maxString
	afterKey bool   // the latest string was the key
	isRef    bool   // a colon has followed it
	claims   []string
}

// Done reports whether the text has turned out not to be JSON.
func (s *Scanner) Done() bool { return s.place == notJSON }

// Claims returns each claim so far once.
func (s *Scanner) Claims() []string {
	if s.Done() {
		return nil
	}
	return s.claims
}

// Scan reads the next piece.
func (s *Scanner) Scan(p []byte) {
	for len(p) > 0 && !s.Done() {
		n := 1
		switch s.place {
		case inString:
			n = s.scanString(p)
		case inEscape:
			s.keep(p[:1])
			s.place = inString
		default:
			s.scanBetween(p[0])
		}
		p = p[n:]
	}
}

func (s *Scanner) scanBetween(b byte) {
	switch b {
	case ' ', '\t', '\r', '\n':
		return
	case '{', '[':
		s.place, s.afterKey, s.isRef = betweenStrings, false, false
		return
	}
	switch {
	case s.place == atStart:
		if strings.IndexByte("\xef\xbb\xbf", b) < 0 { // .NET may write a byte order mark
			s.place = notJSON
		}
	case b == '"':
		s.place, s.text = inString, s.text[:0]
	case b == ':':
		s.isRef = s.afterKey
	case '0' <= b && b <= '9', strings.IndexByte(",}].-+Etruefalsn", b) >= 0:
		s.afterKey, s.isRef = false, false
	default:
		s.place = notJSON
	}
}

// scanString returns how much of p it has read.
func (s *Scanner) scanString(p []byte) int {
	for i, b := range p {
		switch b {
		case '\\':
			s.keep(p[:i+1])
			s.place = inEscape
			return i + 1
		case '"':
			s.keep(p[:i])
			s.endString()
			return i + 1
		}
	}
	s.keep(p)
	return len(p)
}

func (s *Scanner) keep(p []byte) {
	s.text = append(s.text, p[:min(len(p), maxString+1-len(s.text))]...)
}

func (s *Scanner) endString() {
	text := s.text
	if bytes.Contains(text, []byte(`\u00`)) {
		var plain string
		_ = json.Unmarshal(slices.Concat([]byte(`"`), text, []byte(`"`)), &plain) // what fails is neither key nor claim
		text = []byte(plain)
	}
	if s.isRef && bytes.HasPrefix(text, []byte(claim.Prefix)) && len(s.claims) < maxClaims {
		if name := string(text); !slices.Contains(s.claims, name) {
			s.claims = append(s.claims, name)
		}
	}
	// encoding/json, and so a Data, takes a key in any case.
	s.place, s.afterKey, s.isRef = betweenStrings, len(text) == len(key) && bytes.EqualFold(text, []byte(key)), false
}

// Tee returns a reader of r that shows s each byte once. It can seek if r can, so that an upload can
// start again, but must not skip what it has not yet read.
func (s *Scanner) Tee(r io.Reader) io.Reader {
	if seeker, ok := r.(io.Seeker); ok {
		if start, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			return &seekingTee{tee{scanner: s, source: r, offset: start, scanned: start}, seeker}
		}
	}
	return &tee{scanner: s, source: r}
}

type tee struct {
	scanner         *Scanner
	source          io.Reader
	offset, scanned int64
}

func (t *tee) Read(p []byte) (int, error) {
	n, err := t.source.Read(p)
	t.offset += int64(n)
	if fresh := min(t.offset-t.scanned, int64(n)); fresh > 0 {
		t.scanner.Scan(p[n-int(fresh) : n])
		t.scanned = t.offset
	}
	return n, err
}

type seekingTee struct {
	tee
	seeker io.Seeker
}

func (t *seekingTee) Seek(offset int64, whence int) (int64, error) {
	at, err := t.seeker.Seek(offset, whence)
	if err == nil {
		t.offset = at
	}
	return at, err
}
