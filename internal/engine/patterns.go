package engine

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cloakroom-mq/cloakroom/exchange"
)

const (
	// rememberedMatches spares the lock the costly matches that have been made before, or without it.
	// What is remembered changes no answer.
	rememberedMatches = 100_000
	// storedNameSteps is for a name that exists, and so cannot be refused. One from the first release
	// was never held to exchange.MaxSteps, and this is about what fitted in that release's 100 ms.
	storedNameSteps = 40 * exchange.MaxSteps
)

// A pattern is a compiled one. It is safe for concurrent use.
type pattern struct {
	*exchange.Pattern
	// err is why there is no Pattern. It is the answer to every question.
	err error
}

func compilePattern(source string) *pattern {
	compiled, err := exchange.CompilePattern(source)
	return &pattern{compiled, err}
}

func (p *pattern) costly() bool { return p.err != nil || p.Costly() }

// pattern returns one that the state holds.
func (e *Engine) pattern(source string) *pattern {
	if e.patterns[source] == nil {
		e.patterns[source] = compilePattern(source)
	}
	return e.patterns[source]
}

// A question is something that is asked of a pattern and a name.
type question int

const (
	selects question = iota
	// selectsStored is selects with storedNameSteps.
	selectsStored
	// spellsJournal asks whether the pattern spells out JournalSuffix after the name.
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

// A matchMemory holds the results of costly matches. It is safe for concurrent use, and needs no lock of the engine's.
type matchMemory struct {
	results *lru.Cache[matchKey, matchResult]
}

func newMatchMemory() matchMemory {
	results, _ := lru.New[matchKey, matchResult](rememberedMatches) // fails only on a size below 1
	return matchMemory{results}
}

// ask fails if the question cannot be decided, which depends on nothing but the pattern and the name.
func (m matchMemory) ask(q question, p *pattern, name string) (bool, error) {
	if p.err != nil {
		return false, p.err
	}
	if !p.Costly() {
		return p.answer(q, name)
	}
	r, known := m.results.Get(matchKey{q, p.String(), name})
	if !known {
		r.yes, r.err = p.answer(q, name)
		m.results.Add(matchKey{q, p.String(), strings.Clone(name)}, r) // the name may be part of a long URL
	}
	return r.yes, r.err
}

func (p *pattern) answer(q question, name string) (bool, error) {
	switch q {
	case selectsStored:
		return p.MatchWithin(name, storedNameSteps)
	case spellsJournal:
		return p.SpellsOut(name, JournalSuffix)
	default:
		return p.Match(name)
	}
}
