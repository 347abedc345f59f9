// Package auth makes and checks password hashes, and decides whose turn it is to have one checked.
//
// New passwords get a slow hash. RabbitMQ's salted fast hashes are checked too, so that imported
// users can log in.
package auth

import (
	"crypto/md5" //nolint:gosec // only to check hashes that RabbitMQ made
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"hash"
	"slices"
)

// The algorithms, as definitions files name them. A hash is the base64 of a salt and a digest.
const (
	Slow         = "cloakroom_pbkdf2_sha256_600000"
	RabbitSHA256 = "rabbit_password_hashing_sha256"
	RabbitSHA512 = "rabbit_password_hashing_sha512"
	RabbitMD5    = "rabbit_password_hashing_md5"
)

type algorithm struct {
	saltSize, digestSize int
	digest               func(salt []byte, password string) []byte
}

var algorithms = map[string]algorithm{
	Slow: {16, sha256.Size, func(salt []byte, password string) []byte {
		key, _ := pbkdf2.Key(newYieldingHash, password, salt, 600_000, sha256.Size) // fails only on other sizes
		return key
	}},
	RabbitSHA256: rabbit(sha256.New),
	RabbitSHA512: rabbit(sha512.New),
	RabbitMD5:    rabbit(md5.New),
}

func rabbit(newHash func() hash.Hash) algorithm {
	return algorithm{4, newHash().Size(), func(salt []byte, password string) []byte {
		h := newHash()
		h.Write(salt)
		h.Write([]byte(password))
		return h.Sum(nil)
	}}
}

// Known reports whether Verify can check hashes of the named algorithm.
func Known(name string) bool { return algorithms[name].digest != nil }

// Hash returns a new salted hash of password. The algorithm must be Known.
func Hash(name, password string) string {
	salt := make([]byte, algorithms[name].saltSize)
	_, _ = rand.Read(salt) // documented never to fail
	return base64.StdEncoding.EncodeToString(slices.Concat(salt, algorithms[name].digest(salt, password)))
}

// Verify reports whether password is the one that was hashed.
func Verify(name, hashed, password string) bool {
	a := algorithms[name]
	raw, err := base64.StdEncoding.DecodeString(hashed)
	if err != nil || a.digest == nil || len(raw) <= a.saltSize {
		return false
	}
	return subtle.ConstantTimeCompare(raw[a.saltSize:], a.digest(raw[:a.saltSize], password)) == 1
}

// Fits reports whether hashed has the form of a hash of the named algorithm.
func Fits(name, hashed string) bool {
	raw, err := base64.StdEncoding.DecodeString(hashed)
	return err == nil && Known(name) && len(raw) == algorithms[name].saltSize+algorithms[name].digestSize
}

// AlgorithmOf names the algorithm of a hash that came without one, as those of RabbitMQ before 3.6 do. No two
// make hashes of the same length. If none fits, it names RabbitMQ's default.
func AlgorithmOf(hashed string) string {
	for name := range algorithms {
		if Fits(name, hashed) {
			return name
		}
	}
	return RabbitSHA256
}
