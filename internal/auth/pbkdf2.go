package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding"
	"encoding/binary"
	"hash"
	"runtime"
)

// yieldRounds is about a quarter of a millisecond of work.
const yieldRounds = 2048

// A resumable hash can be saved and restored between blocks.
type resumable interface {
	hash.Hash
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

// stretch is PBKDF2-HMAC-SHA256 with 32 bytes of output, and a test holds it to crypto/pbkdf2. That one
// pads and copies in each round, which costs us half as much again and an attacker nothing, and it
// keeps a core from the broker's other work for 10 ms at a time.
func stretch(password string, salt []byte, rounds int) []byte {
	mac := hmac.New(sha256.New, []byte(password))
	mac.Write(salt)
	mac.Write([]byte{0, 0, 0, 1}) // the number of the only block
	sum := mac.Sum(nil)

	// Each later hash takes a key block and then a digest, so its last block always has the same padding.
	block := make([]byte, sha256.BlockSize)
	copy(block, sum)
	block[sha256.Size] = 0x80
	binary.BigEndian.PutUint16(block[sha256.BlockSize-2:], 8*(sha256.BlockSize+sha256.Size))

	// A saved hash is four bytes of magic, and then what would be its digest if its input had been padded.
	const magicSize = 4
	h, keyed := sha256.New().(resumable), [...][]byte{afterKey(password, 0x36), afterKey(password, 0x5c)}
	var saved []byte
	for round := 1; round < rounds; round++ {
		for _, start := range keyed {
			_ = h.UnmarshalBinary(start) // it is SHA-256's own, so neither call fails
			h.Write(block)
			saved, _ = h.AppendBinary(saved[:0])
			copy(block, saved[magicSize:magicSize+sha256.Size])
		}
		subtle.XORBytes(sum, sum, block[:sha256.Size])
		if round%yieldRounds == 0 {
			runtime.Gosched()
		}
	}
	return sum
}

// afterKey returns the saved state of HMAC's inner or outer hash once it has taken the key.
func afterKey(password string, pad byte) []byte {
	key := make([]byte, sha256.BlockSize)
	if len(password) > len(key) {
		short := sha256.Sum256([]byte(password))
		copy(key, short[:])
	} else {
		copy(key, password)
	}
	for i := range key {
		key[i] ^= pad
	}
	h := sha256.New().(resumable)
	h.Write(key)
	saved, _ := h.AppendBinary(nil) // never fails
	return saved
}
