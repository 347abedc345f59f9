package exchange

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2/syntax"
)

// SpellsOut reports whether the pattern, which selects stem+suffix, does so because it names the
// suffix. It is not enough that the suffix is somewhere in its text: `^a;x$|^b.` spells out ";x"
// after "a", and not after "b". Its only error is ErrUndecided.
func (p *Pattern) SpellsOut(stem, suffix string) (bool, error) {
	if toEnd := p.toEnd(); toEnd != nil {
		spelt, err := toEnd.search(stem+suffix, utf8.RuneCountInString(suffix), MaxSteps)
		if spelt || err != nil {
			return spelt, err
		}
	}
	if !strings.Contains(p.source, suffix) {
		return false, nil
	}
	// A lookaround can name the suffix without consuming it. Then no character of it can be changed or left out.
	for i, c := range suffix {
		for _, instead := range [...]string{"_", ""} {
			matched, err := p.Match(stem + suffix[:i] + instead + suffix[i+utf8.RuneLen(c):])
			if matched || err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// isOneLetter knows the sets into which (?i) turns a letter.
func isOneLetter(set *syntax.CharSet) bool {
	const maxCases = 4
	chars := set.GetSetChars(maxCases)
	for _, c := range chars {
		if unicode.ToLower(c) != unicode.ToLower(chars[0]) {
			return false
		}
	}
	return len(chars) > 0 && !set.IsNegated()
}
