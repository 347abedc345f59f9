// Package spelling finds the misspelt arguments of a declaration, which the broker would keep and ignore.
package spelling

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxTypos is the distance up to which a name is taken for a misspelling. The arguments that only
// RabbitMQ knows are all further than that from those that Cloakroom knows.
const maxTypos = 2

// Check refuses a name that is not known, but is close to one that is.
func Check(name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	meant, least := "", maxTypos+1
	for _, other := range known {
		if d := editDistance(letters(name), letters(other)); d < least {
			meant, least = other, d
		}
	}
	if meant == "" {
		return nil
	}
	return fmt.Errorf("the argument %q would have no effect: did you mean %q?", name, meant)
}

// letters drops what people vary without noticing: the case, the separators and a leading x.
func letters(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
	return strings.TrimPrefix(name, "x")
}

// editDistance counts the bytes to add, drop or replace that turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j+1]+1, row[j]+1)
		}
	}
	return row[len(b)]
}
