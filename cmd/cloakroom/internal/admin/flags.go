package admin

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"
)

// filterGroup is the group of the flags of a [filter].
const filterGroup = "Filter"

// neverEmpty are the flags, beside the filters, that say what a command acts on. An empty one, which
// an unset shell variable gives, would be taken for none, and the command would act on something else.
var neverEmpty = []string{"vhost", "apply-to", "output", "dir", "file", "claim", "user"}

// BeforeApply is kong's hook. It refuses a flag that would be passed over without a word: one that
// is empty, or a filter that a second of its name would replace.
func (*Commands) BeforeApply(parsed *kong.Context) error {
	seen := map[*kong.Flag]bool{}
	for _, step := range parsed.Path {
		flag := step.Flag
		if flag == nil || step.Resolved {
			continue
		}
		isFilter, value := flag.Group != nil && flag.Group.Key == filterGroup, parsed.Value(step)
		isEmpty := (value.Kind() == reflect.String || value.Kind() == reflect.Slice) && value.Len() == 0
		switch {
		case isEmpty && (isFilter || slices.Contains(neverEmpty, flag.Name)):
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		case isFilter && seen[flag] && !flag.IsCumulative():
			return fmt.Errorf("--%s is given twice", flag.Name)
		}
		seen[flag] = true
	}
	return nil
}
