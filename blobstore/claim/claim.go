package claim

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// Prefix starts the text of every claim.
const Prefix = "urn:cloakroom:"

// IDSize is the length of an ID in bytes.
const IDSize = 24

// An ID names one blob. Its last 16 bytes are random, which makes it unguessable. The first 8 are
// the time of its making, so that new claims share pages in the database.
type ID [IDSize]byte

// New returns an ID that no one has seen.
func New(now time.Time) ID {
	var id ID
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMicro()))
	_, _ = rand.Read(id[8:]) // documented never to fail
	return id
}

// Parse reads the form that String writes.
func Parse(text string) (ID, error) {
	digits, ok := strings.CutPrefix(text, Prefix)
	raw, err := hex.DecodeString(digits)
	if !ok || err != nil || len(raw) != IDSize {
		return ID{}, fmt.Errorf("%.80q is not a claim: want %s and %d hex digits", text, Prefix, 2*IDSize)
	}
	return ID(raw), nil
}

// String returns the claim as users see it.
func (id ID) String() string { return Prefix + hex.EncodeToString(id[:]) }

// IsZero reports whether id names no blob.
func (id ID) IsZero() bool { return id == ID{} }
