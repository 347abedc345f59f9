package auth

import (
	"crypto/sha256"
	"encoding"
	"hash"
	"runtime"
)

// resumable is what crypto/hmac looks for in a hash, to spare hashing its key again in each round.
type resumable interface {
	hash.Hash
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// yieldingHash is SHA-256 that offers its core to other goroutines about four times a millisecond.
// Left to the scheduler, logins on every core would add 10 ms to each step of another client's confirm.
type yieldingHash struct {
	resumable
	sums int
}

func newYieldingHash() hash.Hash { return &yieldingHash{resumable: sha256.New().(resumable)} }

func (h *yieldingHash) Sum(b []byte) []byte {
	const sumsPerTurn = 2048
	h.sums++
	if h.sums%sumsPerTurn == 0 {
		runtime.Gosched()
	}
	return h.resumable.Sum(b)
}
