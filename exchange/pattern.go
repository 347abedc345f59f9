package exchange

import (
	"errors"
	"fmt"
	"regexp"
	linear "regexp/syntax"
	"sync"
)

const (
	maxPatternBytes = 8 << 10
	// maxStates bounds a pattern once its counted repetitions are written out. Matching in linear
	// time takes up to that many steps for each character of the name.
	maxStates = 20_000
	// cheapStates is the size up to which a match takes some microseconds.
	cheapStates = 128

	// MaxSteps is what Match may spend on a pattern that cannot be matched in linear time.
	MaxSteps = 250_000
)

// ErrUndecided means that a match ran out of steps. It always does so for that pattern and that name.
var ErrUndecided = errors.New("it backtracks too much")

// Pattern is a regular expression that selects names, as in a policy or a permission. It matches
// anywhere in a name unless it is anchored. It is safe for concurrent use.
//
// A match takes time linear in the name, even with lookaround and atomic groups. The exceptions are
// backreferences, and repetitions that are too large to write out: their steps are counted. No result
// depends on a clock.
type Pattern struct {
	source string
	states int
	// plain is set if the standard library can compile the pattern, and otherwise extended is.
	plain    *regexp.Regexp
	extended *program
	// toEnd matches only up to the end of a name. It gives nil if the source cannot be enclosed.
	toEnd func() *program
}

// CheckPattern refuses what CompilePattern does, and a pattern that repetitions make so large that
// even linear time is too long. Patterns that are stored already need not pass it.
func CheckPattern(source string) error {
	if states := plainStates(source); states > maxStates {
		return fmt.Errorf("the pattern %q has %d parts once its repetitions are written out, and the limit is %d: write + for a large count", source, states, maxStates)
	}
	_, err := CompilePattern(source)
	return err
}

// CompilePattern parses a pattern of at most 8 KiB.
func CompilePattern(source string) (*Pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("the pattern has %d bytes, and the limit is %d", len(source), maxPatternBytes)
	}
	p := &Pattern{source: source}
	p.toEnd = sync.OnceValue(func() *program {
		enclosed, _ := compile(`(?:` + source + `)\z`) // without it the pattern spells out less, which is safe
		return enclosed
	})
	plain, err := regexp.Compile(source)
	if err == nil {
		p.plain, p.states = plain, plainStates(source)
		return p, nil
	}
	p.extended, err = compile(source)
	if err != nil {
		return nil, fmt.Errorf("the pattern %q is not a regular expression: %w", source, err)
	}
	p.states = p.extended.states
	return p, nil
}

// plainStates returns about how large the standard library's program would be, or 0 if there is none.
func plainStates(source string) int {
	if len(source) > maxPatternBytes {
		return 0
	}
	tree, err := linear.Parse(source, linear.Perl)
	if err != nil {
		return 0
	}
	return writtenOut(tree)
}

func writtenOut(n *linear.Regexp) int {
	if n.Op == linear.OpLiteral {
		return len(n.Rune)
	}
	states := 1
	for _, sub := range n.Sub {
		states += writtenOut(sub)
	}
	if n.Op == linear.OpRepeat {
		states *= max(n.Min, n.Max, 1)
	}
	return states
}

// Match reports whether the pattern selects a name. Its only error is ErrUndecided.
func (p *Pattern) Match(name string) (bool, error) { return p.MatchWithin(name, MaxSteps) }

// MatchWithin is Match with another limit than MaxSteps. A higher one changes no answer, and only gives more.
func (p *Pattern) MatchWithin(name string, steps int) (bool, error) {
	if p.plain != nil {
		return p.plain.MatchString(name), nil
	}
	return p.extended.search(name, 0, steps)
}

// Costly reports whether a match may take long enough to be worth remembering. If not, Match never fails.
func (p *Pattern) Costly() bool {
	return p.states > cheapStates || p.extended != nil && p.extended.counted
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.source }
