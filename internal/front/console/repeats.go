package console

import (
	"crypto/sha256"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
)

// A browser whose connection breaks before the answer sends the request again by itself, even a POST, and so do
// some proxies. That would publish twice, or report a deletion as failed because it had worked. So the page
// gives each change an id, and one that comes again is not carried out.

const (
	changeHeader      = "Cloakroom-Change"
	rememberedChanges = 10_000
)

// changes is safe for concurrent use. Only the node that took a change remembers it.
type changes struct {
	seen *lru.Cache[[sha256.Size]byte, struct{}]
}

func newChanges() changes {
	seen, _ := lru.New[[sha256.Size]byte, struct{}](rememberedChanges) // fails only on a size below 1
	return changes{seen}
}

// isRepeat reports whether the user has sent the request's change before.
func (c changes) isRepeat(user string, r *http.Request) bool {
	id := r.Header.Get(changeHeader)
	if id == "" {
		return false
	}
	seen, _ := c.seen.ContainsOrAdd(sha256.Sum256([]byte(id+"\n"+user)), struct{}{}) // a header has no line break
	return seen
}
