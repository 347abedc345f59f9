package oauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// KeysSetting names the record of the replicated state that holds the issuer's keys.
const KeysSetting = "oauth_keys"

const (
	maxKeys     = 100
	maxKeyBytes = 4 << 10
)

// A keySet is what the issuer published at one time. It never changes, and its JSON is what the state keeps.
type keySet struct {
	Issuer string            `json:"issuer"`
	ReadAt time.Time         `json:"read_at"`
	Keys   []jose.JSONWebKey `json:"keys"`
}

func (s keySet) hasSameKeys(other keySet) bool {
	return s.Issuer == other.Issuer && slices.EqualFunc(s.Keys, other.Keys, func(a, b jose.JSONWebKey) bool {
		return bytes.Equal(encodeKey(a), encodeKey(b))
	})
}

func encodeKey(key jose.JSONWebKey) []byte {
	text, _ := key.MarshalJSON() // a key that was decoded encodes
	return text
}

// check reports whether one of the keys made the signature, and whether any has its key id.
func (s keySet) check(signed *jose.JSONWebSignature) (genuine, known bool) {
	header := signed.Signatures[0].Header
	for _, key := range s.Keys {
		if header.KeyID != "" && header.KeyID != key.KeyID {
			continue
		}
		known = true
		if key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if _, err := signed.Verify(key); err == nil {
			return true, true
		}
	}
	return false, known
}

func (i *Issuer) readKeys(ctx context.Context, address string) (keySet, error) {
	set := keySet{Issuer: i.config.Issuer, ReadAt: time.Now().UTC()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return set, err
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := i.client.Do(request)
	if err != nil {
		return set, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return set, fmt.Errorf("its jwks_uri answers with the status %d", response.StatusCode)
	}
	var published struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&published); err != nil {
		return set, fmt.Errorf("its jwks_uri gives no set of keys: %w", err)
	}
	set.Keys = signingKeys(published.Keys)
	switch {
	case len(set.Keys) == 0:
		return set, errors.New("it publishes no public key for signatures")
	case len(set.Keys) > maxKeys:
		return set, fmt.Errorf("it publishes %d keys, and the limit is %d", len(set.Keys), maxKeys)
	}
	return set, nil
}

// signingKeys takes the keys singly, because the library refuses a whole set for one key of a kind that it lacks.
func signingKeys(published []json.RawMessage) (keys []jose.JSONWebKey) {
	for _, text := range published {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) != nil || key.Use != "" && key.Use != "sig" {
			continue
		}
		bare := jose.JSONWebKey{Key: key.Public().Key, KeyID: key.KeyID, Algorithm: key.Algorithm}
		if bare.Valid() && len(encodeKey(bare)) <= maxKeyBytes {
			keys = append(keys, bare)
		}
	}
	// Some issuers shuffle them, which is no change to store.
	slices.SortFunc(keys, func(a, b jose.JSONWebKey) int { return bytes.Compare(encodeKey(a), encodeKey(b)) })
	return keys
}
