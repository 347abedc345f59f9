package admin

import (
	"errors"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// A Filter selects messages. Its zero value selects all.
type Filter struct {
	Tags                           []uint32
	MessageID, CorrelationID, Type string
	// Headers must all be present, each with a value whose text is the one given, unless that is nil.
	Headers map[string]*string
	// Abandon, once closed, ends a search with ErrAbandoned and what it has found.
	Abandon <-chan struct{}
}

// ErrAbandoned ends a search whose answer is no longer wanted.
var ErrAbandoned = errors.New("the search was abandoned")

func (f *Filter) abandoned() error {
	select {
	case <-f.Abandon:
		return ErrAbandoned
	default:
		return nil
	}
}

func (f *Filter) selects(e *message.Envelope) bool {
	if len(f.Tags) > 0 && !slices.Contains(f.Tags, e.Tag) {
		return false
	}
	p := e.Parsed()
	is := func(want string, got []byte) bool { return want == "" || want == string(got) }
	if !is(f.MessageID, p.MessageID) || !is(f.CorrelationID, p.CorrelationID) || !is(f.Type, p.Type) {
		return false
	}
	for name, want := range f.Headers {
		if v, ok := p.Headers.Get(name); !ok || want != nil && v.String() != *want {
			return false
		}
	}
	return true
}

const (
	// MaxPage bounds the messages in a page.
	MaxPage = 1000
	// maxPageBytes ends a page early.
	maxPageBytes = 16 << 20
	browseSlice  = 2000
)

// A page gathers what a filter selects.
type page[T any] struct {
	items        []T
	limit, bytes int
	more         bool // something follows the last item
}

// room reports whether another item fits, given that there is one.
func (p *page[T]) room(size int) bool {
	p.more = len(p.items) >= min(max(p.limit, 1), MaxPage) || p.bytes >= maxPageBytes
	p.bytes += size
	return !p.more
}

// inSlices calls read with the lock until it reports that it is done. read may look at budget records.
func (s *Session) inSlices(read func(budget int) (done bool, err error)) error {
	for {
		if done, err := leader.Ask(s.Do, func() (bool, error) { return read(browseSlice) }); done || err != nil {
			return err
		}
	}
}
