package settings

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// None is the value of a number that is not set.
const None = queue.None

const (
	maxName        = 255
	maxRetryDelays = 100
)

// Each reader here stores a value and returns "", or else returns the accepted form.

func invalid(what, name string, v field.Value, want string) error {
	return refusal.Errorf(refusal.Invalid, "invalid %s '%s': want %s, not the %s '%.40s'", what, name, want, v.TypeName(), v)
}

func readNumber(into *int64, v field.Value, least int64, unit string) (want string) {
	n, ok := message.Number(v)
	if !ok || n < least {
		return fmt.Sprintf("a whole number of %s, %d or more", unit, least)
	}
	*into = min(n, message.MaxMillis)
	return ""
}

func readFlag(into *bool, v field.Value) (want string) {
	var ok bool
	*into, ok = message.Flag(v)
	if !ok {
		return `a boolean, "true", "false", 1 or 0`
	}
	return ""
}

func readName(into **string, v field.Value) (want string) {
	name, ok := v.Text()
	if !ok || len(name) > maxName {
		return fmt.Sprintf("a string of up to %d bytes", maxName)
	}
	*into = &name
	return ""
}

func readChoice[T ~string](into *T, v field.Value, choices ...T) (want string) {
	text, _ := v.Text()
	if !slices.Contains(choices, T(text)) {
		return fmt.Sprintf("one of %q", choices)
	}
	*into = T(text)
	return ""
}

// ParseDuration reads a duration as people type it: "90s", "1h30m", "2d", "5 m".
func ParseDuration(text string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(strings.Join(strings.Fields(text), ""))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.40q is not a duration: want a number with a unit (ms, s, m, h, d or w), such as 90s or 2d", text)
	}
	return d, nil
}

// sizeForm is stricter than humanize, which would read "1,5G" as 15 GB and "4.096" as 4 bytes.
var sizeForm = regexp.MustCompile(`^(?i)(?:\d+b?|\d*\.?\d+([kmgt])(i?b?))$`)

// ParseSize reads a number of bytes as people type it: "4096", "4k", "4 KiB", "1.5GB". As in
// RabbitMQ's config, k and KiB are 1024, and kB is 1000.
func ParseSize(text string) (int64, error) {
	words := strings.Fields(text)
	plain := strings.Join(words, "")
	if match := sizeForm.FindStringSubmatch(plain); match != nil && (len(words) == 1 || len(words) == 2 && words[1][0] > '9') {
		if match[1] != "" && match[2] == "" {
			plain += "i"
		}
		if n, err := humanize.ParseBytes(plain); err == nil && n <= math.MaxInt64 {
			return int64(n), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a size: want a whole number of bytes, or a number with a unit, such as 4096, 4k, 4 KiB or 1.5GB", text)
}

func readDelays(into *[]int64, v field.Value) (want string) {
	want = fmt.Sprintf(`a string of up to %d durations with units, such as "30s,2m,5m"`, maxRetryDelays)
	text, ok := v.Text()
	if !ok || strings.Count(text, ",") >= maxRetryDelays {
		return want
	}
	var delays []int64
	for part := range strings.SplitSeq(text, ",") {
		d, err := ParseDuration(part)
		if err != nil {
			return want
		}
		delays = append(delays, d.Milliseconds())
	}
	*into = delays
	return ""
}
