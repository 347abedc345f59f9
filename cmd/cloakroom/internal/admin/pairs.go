package admin

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/settings/spelling"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A pair is a header or an argument, typed as NAME=VALUE.
type pair struct {
	name  string
	value field.Value
}

// UnmarshalText takes the value as JSON only where nothing typed is lost by that: 007 and 1.10 stay text.
func (p *pair) UnmarshalText(text []byte) error {
	name, value, ok := strings.Cut(string(text), "=")
	if !ok || name == "" || len(name) > field.MaxName {
		return fmt.Errorf("want NAME=VALUE, with a name of 1 to %d bytes, not %.40q", field.MaxName, text)
	}
	*p = pair{name, field.String(value)}
	n, err := strconv.ParseInt(value, 10, 64)
	whole := err == nil && strconv.FormatInt(n, 10) == value
	if whole || value == "true" || value == "false" || strings.IndexAny(value, `"[{`) == 0 && json.Valid([]byte(value)) {
		return p.value.UnmarshalJSON([]byte(value))
	}
	return nil
}

// table returns the pairs as a table. Of two with one name, the later wins.
func table(pairs []pair) field.Table {
	var t field.Table
	for _, p := range pairs {
		t = t.With(p.name, p.value)
	}
	return t
}

func checkSpelling(arguments []pair, known []string) error {
	for _, p := range arguments {
		if err := spelling.Check(p.name, known); err != nil {
			return err
		}
	}
	return nil
}
