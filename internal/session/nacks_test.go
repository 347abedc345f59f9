package session

import (
	"bytes"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestAFloodOfNacksIsCountedWholeInFewLines(t *testing.T) {
	const flood = 20_000
	for name, c := range map[string]struct {
		refusal  func(i int) error
		maxLines int
	}{
		"one store":   {func(i int) error { return storeFailure(fmt.Errorf("pack.%d: access denied", i)) }, 2},
		"many causes": {func(i int) error { return fmt.Errorf("queue q%d: access denied", i) }, maxNackCauses + 1},
		"one batch":   {func(i int) error { return fmt.Errorf("publish number %d: access denied", i) }, 2},
	} {
		var out bytes.Buffer
		log, now := newNackLog(slog.New(slog.NewTextHandler(&out, nil))), time.Now()
		for i := range flood {
			log.add(now, "/", "ann", c.refusal(i))
		}
		if lines := strings.Count(out.String(), "access denied"); lines < 1 || lines > 100 {
			t.Errorf("%s: %d lines were logged at once", name, lines)
		}
		for range 300 {
			now = now.Add(time.Second)
			log.writeDue(now)
		}
		lines, total := regexp.MustCompile(`count=(\d+)`).FindAllStringSubmatch(out.String(), -1), 0
		for _, line := range lines {
			count, _ := strconv.Atoi(line[1])
			total += count
		}
		if total != flood || len(lines) > c.maxLines || len(log.causes) > 0 {
			t.Errorf("%s: %d lines count %d nacks, and %d causes are still held", name, len(lines), total, len(log.causes))
		}
	}
}
