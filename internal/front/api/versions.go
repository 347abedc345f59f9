package api

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// Policies, users and permissions have an ETag. A change with If-Match or If-None-Match is made only if the
// object is still as its sender saw it.

var errConflict = statusf(http.StatusPreconditionFailed, "someone else has changed, created or deleted this since you read it, so nothing was changed: read it again")

// A versioned is an object that the request's path names.
type versioned[T any] struct {
	c    *Call
	read func() (T, error)
}

func etagOf[T any](item T) string {
	text, _ := marshal(item) // views always encode
	sum := sha256.Sum256(text)
	return fmt.Sprintf(`"%x"`, sum[:16])
}

func (v versioned[T]) show() error {
	item, err := v.read()
	if err == nil {
		v.c.Writer.Header().Set("ETag", etagOf(item))
	}
	return sendOne(v.c, item, err)
}

// change calls commit if the request's conditions hold, and answers with its outcome.
func (v versioned[T]) change(commit func() (created bool, err error)) error {
	return v.c.put(v.inTurn(commit))
}

// alter is change for what creates nothing.
func (v versioned[T]) alter(commit func() error) error {
	return v.change(func() (bool, error) { return false, commit() })
}

// inTurn keeps other changes to the object out until commit returns, which lets the leader's lock go while it waits.
func (v versioned[T]) inTurn(commit func() (bool, error)) (bool, error) {
	c := v.c
	turn := &c.server.turns[crc32.ChecksumIEEE([]byte(c.path("vhost")+c.path("user")+c.path("name")))%objectTurns]
	turn.Lock()
	defer turn.Unlock()
	match, noneMatch := c.Request.Header.Values("If-Match"), c.Request.Header.Values("If-None-Match")
	if match == nil && noneMatch == nil {
		return commit()
	}
	c.server.importing.RLock()
	defer c.server.importing.RUnlock()
	item, err := v.read()
	if err != nil && refusal.From(err).Kind != refusal.NotFound {
		return false, err
	}
	isListed := func(lines []string) bool { return err == nil && listsETag(lines, etagOf(item)) }
	if match != nil && !isListed(match) || isListed(noneMatch) {
		return false, errConflict
	}
	return commit()
}

// listsETag takes a weak tag too, since a proxy that compresses an answer marks its tag so.
func listsETag(lines []string, etag string) bool {
	return slices.ContainsFunc(strings.Split(strings.Join(lines, ","), ","), func(given string) bool {
		given = strings.TrimPrefix(strings.TrimSpace(given), "W/")
		return given == "*" || given == etag
	})
}
