package access

import (
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/journal"
)

const (
	// rememberedMatches spares the lock the costly matches that have been made before, or without it.
	// What is remembered changes no answer.
	rememberedMatches = 100_000
	// storedNameSteps is for a name that exists, and so cannot be refused. One from the first release
	// was never held to exchange.MaxSteps, and this is about what fitted in that release's 100 ms.
	storedNameSteps = 40 * exchange.MaxSteps
)

// A Pattern is a compiled one. It is safe for concurrent use.
type Pattern struct {
	compiled *exchange.Pattern
	// err is why there is none. It is the answer to every question.
	err error
}

// Compile returns the pattern with this source.
func Compile(source string) *Pattern {
	compiled, err := exchange.CompilePattern(source)
	return &Pattern{compiled, err}
}

// Costly reports whether a match can take long, or turn out to be undecidable.
func (p *Pattern) Costly() bool { return p.err != nil || p.compiled.Costly() }

// Patterns remembers compiled patterns, and the results of costly matches. It is safe for concurrent use.
type Patterns struct {
	results *lru.Cache[matchKey, matchResult]

	mu     sync.Mutex
	stored map[string]*Pattern
}

// NewPatterns returns one that remembers nothing yet.
func NewPatterns() *Patterns {
	results, _ := lru.New[matchKey, matchResult](rememberedMatches) // fails only on a size below 1
	return &Patterns{results: results, stored: map[string]*Pattern{}}
}

// Stored is Compile for a pattern that the state holds, and that is therefore worth keeping.
func (ps *Patterns) Stored(source string) *Pattern {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.stored[source] == nil {
		ps.stored[source] = Compile(source)
	}
	return ps.stored[source]
}

// Forget drops patterns that the state may no longer hold: those given, or with none given all.
func (ps *Patterns) Forget(sources ...string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(sources) == 0 {
		clear(ps.stored)
	}
	for _, source := range sources {
		delete(ps.stored, source)
	}
}

// Selects reports whether p matches a name. It fails if that cannot be decided, which depends on nothing but the two.
func (ps *Patterns) Selects(p *Pattern, name string) (bool, error) { return ps.ask(selects, p, name) }

// SelectsStored is Selects with a higher bound on the work, for a name that exists.
func (ps *Patterns) SelectsStored(p *Pattern, name string) (bool, error) {
	return ps.ask(selectsStored, p, name)
}

// A question is something that is asked of a pattern and a name.
type question int

const (
	selects question = iota
	// selectsStored is selects with storedNameSteps.
	selectsStored
	// spellsJournal asks whether the pattern spells out journal.Suffix after the name.
	spellsJournal
)

type matchKey struct {
	question     question
	source, name string
}

type matchResult struct {
	yes bool
	err error
}

func (ps *Patterns) ask(q question, p *Pattern, name string) (bool, error) {
	if p.err != nil {
		return false, p.err
	}
	if !p.Costly() {
		return p.answer(q, name)
	}
	r, known := ps.results.Get(matchKey{q, p.compiled.String(), name})
	if !known {
		r.yes, r.err = p.answer(q, name)
		ps.results.Add(matchKey{q, p.compiled.String(), strings.Clone(name)}, r) // the name may be part of a long URL
	}
	return r.yes, r.err
}

func (p *Pattern) answer(q question, name string) (bool, error) {
	switch q {
	case selectsStored:
		return p.compiled.MatchWithin(name, storedNameSteps)
	case spellsJournal:
		return p.compiled.SpellsOut(name, journal.Suffix)
	default:
		return p.compiled.Match(name)
	}
}
