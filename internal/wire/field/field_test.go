package field

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

func raw(typ byte, b ...byte) Value { return Value{typ, b} }

func everyType() Table {
	return Table{}.
		Append("t", Bool(true)).Append("b", raw('b', 0xff)).Append("B", raw('B', 0xff)).
		Append("s", raw('s', 0xff, 0xfe)).Append("U", raw('U', 0xff, 0xfe)).Append("u", raw('u', 0xff, 0xfe)).
		Append("I", raw('I', 0xff, 0xff, 0xff, 0xfd)).Append("i", raw('i', 0xff, 0xff, 0xff, 0xfd)).
		Append("l", Int64(math.MinInt64)).Append("L", raw('L', 0, 0, 0, 0, 0, 0, 1, 0)).
		Append("f", raw('f', 0x3d, 0xcc, 0xcc, 0xcd)).Append("d", Float64(math.Inf(1))).Append("D", raw('D', 2, 0, 0, 0, 125)).
		Append("S", String(`é"`)).Append("x", Bytes([]byte{0xff})).Append("T", Timestamp(time.Unix(99, 0))).
		Append("A", Array(Int64(1), Array(), Void())).Append("F", Nested(Table{}.Append("", Value{})))
}

func nested(depth int) Table {
	var t Table
	for range depth - 1 {
		t = Table{}.Append("n", Nested(t))
	}
	return t
}

func TestEveryTypeReadsAndShowsAsJSON(t *testing.T) {
	table, err := ParseTable(everyType())
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(table)
	want := `{"t":true,"b":-1,"B":255,"s":-2,"U":-2,"u":65534,"I":-3,"i":4294967293,"l":-9223372036854775808,"L":256,` +
		`"f":0.1,"d":"+Inf","D":1.25,"S":"é\"","x":"Not UTF-8, base64 is: /w==","T":99,"A":[1,[],null],"F":{"":null}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestAccessorsRefuseOtherTypes(t *testing.T) {
	accepted := map[string]string{}
	for name, v := range everyType().All() {
		for accessor, ok := range map[string]bool{
			"Int": second(v.Int()), "Float": second(v.Float()), "Bool": second(v.Bool()),
			"Text": second(v.Text()), "Table": second(v.Table()), "Array": second(v.Array()), "Time": second(v.Time()),
		} {
			if ok {
				accepted[accessor] += string(name)
			}
		}
	}
	for accessor, want := range map[string]string{
		"Int": "bBsUuIilL", "Float": "fdD", "Bool": "t", "Text": "Sx", "Table": "F", "Array": "A", "Time": "T",
	} {
		if accepted[accessor] != want {
			t.Errorf("%s accepts the types %q, want %q", accessor, accepted[accessor], want)
		}
	}
}

func second[T any](_ T, ok bool) bool { return ok }

func TestMalformedTablesAreSyntaxErrors(t *testing.T) {
	for name, b := range map[string]string{
		"name cut short":   "\x05ab",
		"no type":          "\x01a",
		"unknown type":     "\x01a?",
		"number cut short": "\x01aI\x00",
		"length cut short": "\x01aS\x00",
		"length lies":      "\x01aS\xff\xff\xff\xffx",
		"bad element":      "\x01aA\x00\x00\x00\x01?",
		"too deep":         string(nested(MaxDepth + 1)),
	} {
		if _, err := ParseTable([]byte(b)); err == nil || refusal.From(err).Kind != refusal.Malformed {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := ParseTable(nested(MaxDepth)); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
}

func TestParseAndGetDoNotAllocate(t *testing.T) {
	b := everyType()
	if n := testing.AllocsPerRun(10, func() {
		if table, _ := ParseTable(b); !second(table.Get("F")) {
			t.Error("F is missing")
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWithAndWithoutLeaveTheOriginal(t *testing.T) {
	original := Table{}.Append("a", Int64(1)).Append("b", Int64(2)).Append("a", Int64(3))
	if got := Nested(original.With("a", String("new"))).String(); got != `{"b":2,"a":"new"}` {
		t.Errorf("With gave %s", got)
	}
	if got := original.Without("a", "b"); got != nil {
		t.Errorf("Without left %q", got)
	}
	if got := Nested(original).String(); got != `{"a":1,"b":2,"a":3}` {
		t.Errorf("the original became %s", got)
	}
}

func TestCanonicalIgnoresOrderAndWidthOnly(t *testing.T) {
	classes := [][]Value{
		{Int64(1), raw('b', 1), raw('u', 0, 1), Float64(1), raw('D', 1, 0, 0, 0, 10)},
		{Float64(1.5), raw('f', 0x3f, 0xc0, 0, 0)},
		{Int64(math.MaxInt64)}, {Float64(math.MaxInt64)},
		{String("1"), Bytes([]byte("1"))},
		{Bool(true), raw('t', 7)}, {Bool(false)}, {Void()}, {String("")}, {Array()}, {Nested(nil)},
		{Array(Int64(1), Int64(2)), Array(raw('b', 1), raw('b', 2))}, {Array(Int64(2), Int64(1))},
		{
			Nested(Table{}.Append("a", Int64(1)).Append("b", Void())),
			Nested(Table{}.Append("b", Void()).Append("a", raw('B', 1)).Append("a", Int64(9))),
		},
	}
	for i, left := range classes {
		for j, right := range classes {
			for _, v := range right {
				if equal := left[0].Canonical() == v.Canonical(); equal != (i == j) {
					t.Errorf("%s %v and %s %v: equal = %v", left[0].TypeName(), left[0], v.TypeName(), v, equal)
				}
			}
		}
	}
}

func TestJSONRoundTripKeepsOrderAndLargeIntegers(t *testing.T) {
	const text = `{"z":9007199254740993,"a":[1.5,"x",null,{"k":false}]}`
	var table Table
	if err := json.Unmarshal([]byte(text), &table); err != nil || Nested(table).String() != text {
		t.Errorf("got %s, %v", Nested(table), err)
	}
	for _, empty := range []string{`{}`, `[]`, `null`} {
		if err := json.Unmarshal([]byte(empty), &table); err != nil || len(table) > 0 {
			t.Errorf("%s gave %q, %v", empty, table, err)
		}
	}
	for _, bad := range []string{
		`[1]`, `"x"`, `{"a":1e999}`, `{"` + strings.Repeat("n", MaxName+1) + `":1}`, Nested(nested(MaxDepth + 1)).String(),
	} {
		if json.Unmarshal([]byte(bad), &table) == nil {
			t.Errorf("%.40s was accepted", bad)
		}
	}
}

func FuzzParseTable(f *testing.F) {
	f.Add([]byte(everyType()))
	f.Add([]byte(nested(MaxDepth)))
	f.Fuzz(func(t *testing.T, b []byte) {
		table, err := ParseTable(b)
		if err != nil {
			return
		}
		if !bytes.Equal(table.Without(), b) {
			t.Error("a copy differs")
		}
		canonical, err := ParseTable([]byte(table.Canonical()))
		if err != nil || canonical.Canonical() != table.Canonical() {
			t.Errorf("the canonical form is not its own: %v", err)
		}
		if text, _ := table.MarshalJSON(); !json.Valid(text) {
			t.Errorf("bad JSON: %s", text)
		}
	})
}
