package jsonform

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxUnknown bounds the different unknown keys that are reported.
const maxUnknown = 100

// Passed is what DecodeFile has not read.
type Passed struct {
	// Unknown has each key once for each kind of object that has it.
	Unknown []UnknownKey
	// Repeated has the place of each key that came again with another value. The first was read, as in RabbitMQ.
	Repeated []string
}

// An UnknownKey has no field.
type UnknownKey struct {
	// Place is that of the first, such as exchanges[2].description.
	Place string
	Count int

	key string
	in  *shape
}

func (p *Passed) unknown(place, key string, in *shape) error {
	if i := slices.IndexFunc(p.Unknown, func(u UnknownKey) bool { return u.in == in && u.key == key }); i >= 0 {
		p.Unknown[i].Count++
		return nil
	}
	if i := slices.IndexFunc(in.keys, func(known string) bool { return misspells(key, known) }); i >= 0 {
		return fmt.Errorf("%.200q is an unknown key, and looks like %s misspelt: correct it, or take it out", place, in.keys[i])
	}
	if len(p.Unknown) < maxUnknown {
		p.Unknown = append(p.Unknown, UnknownKey{Place: place, Count: 1, key: key, in: in})
	}
	return nil
}

// misspells allows one slip of the fingers, or two in a long key, beside any difference in case or in what
// parts the words. A key that starts with a mark, as _durable does, has been commented out.
func misspells(key, known string) bool {
	const longKey = 9
	if key == "" || strings.ContainsRune("_#/$", rune(key[0])) || len(key) > 4*len(known) {
		return false
	}
	a, b := letters(key), letters(known)
	if len(b) >= longKey {
		return within(a, b, 2)
	}
	return within(a, b, 1)
}

func letters(key string) []rune {
	return slices.DeleteFunc([]rune(strings.ToLower(key)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// within reports whether so many slips turn a into b. A slip adds, drops or changes a letter, or swaps two neighbours.
func within(a, b []rune, slips int) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) == 0 || len(b) == 0 || slips == 0 {
		return len(a)+len(b) <= slips
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return within(a[1:], b, slips-1) || within(a, b[1:], slips-1) || within(a[1:], b[1:], slips-1) || swapped && within(a[2:], b[2:], slips-1)
}
