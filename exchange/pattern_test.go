package exchange_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/cloakroom-mq/cloakroom/exchange"
)

func TestEverydayPatternsMatchWithoutAGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for _, c := range []struct{ pattern, yes, no string }{
		{`^my-direct$`, "my-direct", "my-direct-2"},
		{`ord`, "my-orders", "bills"},
		{`^(a+)+$`, "aaa", strings.Repeat("a", 254) + "!"},
		{`^(?!amq\.)`, "orders", "amq.direct"},
		{`^(?!amq\.).*`, strings.Repeat("заказ", 25), "amq.topic"},
		{`^((?!retry).)*$`, "orders", "orders.retry.1"},
		{`(?<!\.dlq)$`, "orders", "orders.dlq"},
		{`^(?!amq\.)(\w+\.)*eu$`, "a.b.eu", "a.b.us"},
		{`^(\w+)-\1$`, "ab-ab", "ab-cd"},
	} {
		p, err := exchange.CompilePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if p.String() != c.pattern {
			t.Errorf("%s reads back as %s", c.pattern, p)
		}
		for name, want := range map[string]bool{c.yes: true, c.no: false} {
			if got, err := p.Match(name); got != want || err != nil {
				t.Errorf("%s on %q: got %v, %v; want %v", p, name, got, err, want)
			}
		}
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	for pattern, want := range map[string]string{
		`(`:                             "not a regular expression",
		`*`:                             "not a regular expression",
		strings.Repeat("a", 9<<10):      "the limit is 8192",
		strings.Repeat(`a{0,999}`, 100): "written out",
	} {
		if err := exchange.CheckPattern(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", pattern, err, want)
		}
	}
}

func compiled(t *testing.T, source string) *exchange.Pattern {
	t.Helper()
	p, err := exchange.CompilePattern(source)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// A backtracking matcher would need from minutes to ages for each of these.
func TestOnlyBackreferencesNeedTheirStepsCounted(t *testing.T) {
	dotted, plain := strings.Repeat("a.-", 80), strings.Repeat("a", 250)
	for _, c := range []struct{ pattern, yes, no string }{
		{`^(?!amq\.).*\..*\..*\..*\..*\..*\.events$`, dotted + ".events", dotted},
		{`^(?!x)(a+)+$`, plain, plain + "!"},
		{`^(?!x)(a|aa|\w)+$`, plain, plain + "!"},
		{`^(?!x)((a*)*|b?)*c`, plain + "c", plain},
		{`^(?=(a+)+b)`, plain + "b", plain},
		{`(?<=b(a|aa)+)$`, "b" + plain, plain},
		{`^((?!(a+)+b).)*c$`, plain + "c", plain + "bc"},
		{`^(?>(a|aa)+b|a+)c`, plain + "c", plain},
		{`^(?!x)(\w{1,9}){1,30}$`, plain, plain + "!"},
	} {
		for name, want := range map[string]bool{c.yes: true, c.no: false} {
			if got, err := compiled(t, c.pattern).MatchWithin(name, 0); got != want || err != nil {
				t.Errorf("%s on %q: got %v, %v; want %v", c.pattern, name, got, err, want)
			}
		}
	}
}

func TestAnUndecidedNameChangesNothingForTheNext(t *testing.T) {
	p := compiled(t, `^(a|aa)+\1$`)
	for range 3 {
		if _, err := p.Match(strings.Repeat("a", 200) + "!"); !errors.Is(err, exchange.ErrUndecided) {
			t.Fatalf("got %v, want ErrUndecided", err)
		}
		if matched, err := p.Match("aaaa"); !matched || err != nil {
			t.Fatalf("got %v, %v", matched, err)
		}
	}
}

func TestRepetitionsTooLargeToWriteOutStillMatch(t *testing.T) {
	p := compiled(t, `^(?!x)((a{1,200}b){2,200}c){1,200}$`)
	for name, want := range map[string]bool{"aababcababc": true, "abc": false, strings.Repeat("a", 201) + "babc": false} {
		if got, err := p.Match(name); got != want || err != nil {
			t.Errorf("%q: got %v, %v", name, got, err)
		}
	}
	if _, err := compiled(t, `(?!x)(\b|a?){2000000000}b`).Match("a"); !errors.Is(err, exchange.ErrUndecided) {
		t.Errorf("got %v, want ErrUndecided", err)
	}
}

func TestWhatSpellsOutASuffix(t *testing.T) {
	for source, want := range map[string]bool{
		`^payroll;journal$`: true, `;journal$`: true, `;journal`: true, `.*\;journal.*`: true, `(?i)^PAYROLL;Journal`: true,
		`^(orders|payroll)[;]journal$`: true, `^[^;]+;(journal|jobs)$`: true, `^(?=.*;journal$)pay`: true, `(?<=;journal)$`: true,
		`^(?!payroll$).*|^payroll;journal$`: true, `^((?!payroll$).*|payroll;journal)$`: true,

		`journal`: false, `;`: false, `.journal$`: false, `;j.*`: false, `;\w+$`: false, `^(?!payroll$).*`: false, `^(?!payroll$)`: false,
		`^(?!payroll$).*|^orders;journal$`: false, `^(?!payroll$|secret;journal$).*`: false, `^(?!payroll$)(?#;journal)`: false,
		`^payroll[;journal]+$`: false, `^orders;journal$|journal`: false, `^payroll[^_]{8}`: false,
	} {
		p := compiled(t, source)
		if matched, _ := p.Match("payroll;journal"); !matched {
			t.Errorf("%s does not match at all", source)
		}
		if got, err := p.SpellsOut("payroll", ";journal"); got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v", source, got, err, want)
		}
	}
}

func drawPattern(t *rapid.T, depth int) string {
	atoms := []string{"a", "b", "A", "ab", "ba", `\.`, ".", `\w`, `[^a]`, `[ab]`, `\X`, "é", "^", "$", `\b`, `\B`, `\G`, `\Z`, `\1`, `\k<n>`, ""}
	groups := []string{"(%s)", "(?:%s|%s)", "(%s|%s|%s)", "(?=%s)", "(?!%s)", "(?<=%s)", "(?<!%s)", "(?>%s|%s)", "(?i:%s)", "(?m:%s)", "(?s:%s)",
		"(?<n>%s)", "(?<-n>%s)", "(?(1)%s|%s)", "(?(?=%s)%s|%s)", "(?(?<!%s)%s)"}
	counts := []string{"", "", "", "", "*", "+", "?", "*?", "+?", "??", "*+", "?+", "{2}", "{0,2}", "{1,3}?", "{2,}", "{2,30000}"}
	var source strings.Builder
	for range rapid.IntRange(1, 3).Draw(t, "parts") {
		part := rapid.SampledFrom(atoms).Draw(t, "atom")
		if depth > 0 && rapid.Bool().Draw(t, "nested") {
			pieces := strings.Split(rapid.SampledFrom(groups).Draw(t, "group"), "%s")
			part = pieces[0]
			for _, piece := range pieces[1:] {
				part += drawPattern(t, depth-1) + piece
			}
		}
		source.WriteString(part)
		if part != "" {
			source.WriteString(rapid.SampledFrom(counts).Draw(t, "count"))
		}
	}
	return source.String()
}

// The first release gave regexp2 whatever the standard library could not compile.
func TestPatternsMeanWhatTheyDoToRegexp2(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := "(?!x)" + drawPattern(t, 2) + drawPattern(t, 1)
		if strings.Contains(source, `\1`) || strings.Contains(source, "n>") {
			source = `(a|b)?(?<n>.)?` + source
		}
		model, modelErr := regexp2.Compile(source, regexp2.RE2)
		p, err := exchange.CompilePattern(source)
		if (err == nil) != (modelErr == nil) {
			t.Fatalf("%s: got %v, want %v", source, err, modelErr)
		}
		for i := 0; i < 30 && err == nil; i++ {
			name := rapid.StringOfN(rapid.RuneFrom([]rune("aaabbA.\né")), 0, 6, -1).Draw(t, "name")
			got, undecided := p.Match(name)
			if undecided != nil {
				continue
			}
			if want, err := model.MatchString(name); err == nil && got != want {
				t.Fatalf("%s on %q: got %v, want %v", source, name, got, want)
			}
		}
	})
}
