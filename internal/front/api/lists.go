package api

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxNameFilter   = 1000
	// maxFilterSteps is for one name, and only a pattern with backreferences needs it.
	maxFilterSteps = 25_000
)

// operating makes a handler that works with the user's rank.
func operating(handle func(*Call, admin.Operator) error) func(*Call) error {
	return func(c *Call) error {
		o, err := c.operator()
		if err != nil {
			return err
		}
		return handle(c, o)
	}
}

func (c *Call) operator() (admin.Operator, error) {
	e, err := c.Admin()
	if err != nil {
		return admin.Operator{}, err
	}
	return e.Operator(c.User, c.server.nodeName()), nil
}

// listing makes the handler of a list that covers the path's virtual host, or all if it names none.
func listing[T any](list func(admin.Operator, string) ([]T, error)) func(*Call) error {
	return operating(func(c *Call, o admin.Operator) error {
		items, err := list(o, c.path("vhost"))
		return sendList(c, items, err)
	})
}

// sendList filters, sorts and pages before it builds any JSON.
func sendList[T any](c *Call, items []T, err error) error {
	if err != nil {
		return err
	}
	number, size := c.number("page", 0, 1, 1<<30), c.number("page_size", defaultPageSize, 1, maxPageSize)
	chosen := c.named(reflect.ValueOf(items))
	c.sort(reflect.ValueOf(items), chosen)
	if c.malformed != nil {
		return c.malformed
	}
	page := view.Page[json.RawMessage]{Page: number, PageSize: size, PageCount: (len(chosen) + size - 1) / size, FilteredCount: len(chosen), TotalCount: len(items)}
	if number > max(page.PageCount, 1) {
		return badRequest("page %d is out of range: there are %d items, in pages of %d", number, len(chosen), size)
	}
	if number > 0 {
		chosen = chosen[(number-1)*size : min(number*size, len(chosen))]
	}
	columns := c.columns()
	if number == 0 {
		return streamArray(c, chosen, func(i int) (json.RawMessage, error) { return project(&items[i], columns) })
	}
	page.Items, page.ItemCount = make([]json.RawMessage, len(chosen)), len(chosen)
	for n, i := range chosen {
		page.Items[n], err = project(&items[i], columns)
		if err != nil {
			return err
		}
	}
	return Send(c, http.StatusOK, page)
}

// streamArray holds the JSON of one item at a time.
func streamArray(c *Call, chosen []int, encode func(int) (json.RawMessage, error)) error {
	c.Writer.Header().Set("Content-Type", "application/json")
	text := []byte("[")
	for n, i := range chosen {
		item, err := encode(i)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		if n > 0 {
			text = append(text, ',')
		}
		text = append(text, item...)
		if len(text) > 64<<10 {
			if _, err := c.Writer.Write(text); err != nil {
				return nil // the client has gone
			}
			text = text[:0]
		}
	}
	_, _ = c.Writer.Write(append(text, "]\n"...))
	return nil
}

// sendOne answers with one object, or with the query's columns of it.
func sendOne[T any](c *Call, item T, err error) error {
	if err != nil {
		return err
	}
	text, err := project(item, c.columns())
	if err != nil {
		return err
	}
	return Send(c, http.StatusOK, text)
}

// sendFirst answers with the first item that is wanted, or else refuses with missing.
func sendFirst[T any](c *Call, items []T, err error, wanted func(T) bool, missing error) error {
	item, err := first(items, err, wanted, missing)
	return sendOne(c, item, err)
}

func first[T any](items []T, err error, wanted func(T) bool, missing error) (item T, _ error) {
	i := slices.IndexFunc(items, wanted)
	if err != nil || i < 0 {
		return item, cmp.Or(err, missing)
	}
	return items[i], nil
}

// fieldOf returns a reader of the field at a path of JSON keys, or nil. What it reads is invalid behind a nil pointer.
func fieldOf(t reflect.Type, path string) func(reflect.Value) reflect.Value {
	var index []int
	for key := range strings.SplitSeq(path, ".") {
		if t.Kind() != reflect.Struct || jsonform.Field(t, key) == nil {
			return nil
		}
		step := jsonform.Field(t, key)
		index, t = append(index, step...), t.FieldByIndex(step).Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return func(item reflect.Value) reflect.Value {
		v, _ := item.FieldByIndexErr(index)
		return reflect.Indirect(v)
	}
}

// named returns the indexes of the items that the query's name selects.
func (c *Call) named(items reflect.Value) []int {
	text, t := c.query().Get("name"), items.Type().Elem()
	source := regexp.QuoteMeta(text)
	if c.flag("use_regex") {
		source = text
	}
	source = "(?i)" + source
	if len(text) > maxNameFilter || exchange.CheckPattern(source) != nil {
		c.invalid("name", text, "up to 1,000 bytes, and with use_regex a regular expression")
		return nil
	}
	pattern, _ := exchange.CompilePattern(source) // it has been checked
	var names []func(reflect.Value) reflect.Value
	for _, path := range [...]string{"name", "queue.name", "queue", "source", "destination", "user", "vhost"} {
		if read := fieldOf(t, path); read != nil {
			names = append(names, read)
			if path != "source" {
				break
			}
		}
	}
	chosen := make([]int, 0, items.Len())
	for i := range items.Len() {
		matched := text == ""
		for n := 0; n < len(names) && !matched; n++ {
			var err error
			matched, err = pattern.MatchWithin(names[n](items.Index(i)).String(), maxFilterSteps)
			if err != nil || c.Request.Context().Err() != nil {
				c.invalid("name", text, "a regular expression that backtracks less")
				return nil
			}
		}
		if matched {
			chosen = append(chosen, i)
		}
	}
	return chosen
}

// searchFinds reports whether one of an item's texts contains the query's search, whatever the case.
func (c *Call) searchFinds(texts ...string) bool {
	wanted := strings.ToLower(c.query().Get("search"))
	return wanted == "" || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), wanted) })
}

// sort passes over a field that it does not know, as RabbitMQ does: its tools may ask for any of its own.
func (c *Call) sort(items reflect.Value, chosen []int) {
	type key struct {
		text   string
		number float64
	}
	path := c.query().Get("sort")
	if read := fieldOf(items.Type().Elem(), path); read != nil {
		keys := make([]key, items.Len())
		for _, i := range chosen {
			switch v := read(items.Index(i)); {
			case v.Kind() == reflect.String:
				keys[i].text = v.String()
			case v.Kind() == reflect.Bool && v.Bool():
				keys[i].number = 1
			case v.CanInt() && v.IsZero() && strings.HasSuffix(path, "_at"): // a time that there is none of
				keys[i].number = math.Inf(1)
			case v.CanInt() || v.CanUint() || v.CanFloat():
				keys[i].number = v.Convert(reflect.TypeFor[float64]()).Float()
			}
		}
		slices.SortFunc(chosen, func(a, b int) int {
			return cmp.Or(cmp.Compare(keys[a].number, keys[b].number), cmp.Compare(keys[a].text, keys[b].text), cmp.Compare(a, b))
		})
	}
	if c.flag("sort_reverse") {
		slices.Reverse(chosen)
	}
}

// A selection holds the keys to keep of an object, each with what to keep of its value. Nil keeps all.
type selection map[string]selection

func (c *Call) columns() selection {
	const maxDepth = 8
	var root selection
	for path := range strings.FieldsFuncSeq(c.query().Get("columns"), func(r rune) bool { return r == ',' }) {
		if root == nil {
			root = selection{}
		}
		s, keys := root, strings.SplitN(path, ".", maxDepth)
		for _, key := range keys[:len(keys)-1] {
			if inner, named := s[key]; named && inner == nil { // all of it is kept already
				s = selection{}
				break
			} else if !named {
				s[key] = selection{}
			}
			s = s[key]
		}
		s[keys[len(keys)-1]] = nil
	}
	return root
}

func project[T any](item T, columns selection) (json.RawMessage, error) {
	text, err := marshal(item)
	var object map[string]json.RawMessage
	if err != nil || columns == nil || text[0] != '{' {
		return text, err
	}
	if err := json.Unmarshal(text, &object); err != nil {
		return nil, err
	}
	for key, value := range object {
		if inner, kept := columns[key]; !kept {
			delete(object, key)
		} else if object[key], err = project(value, inner); err != nil {
			return nil, err
		}
	}
	return marshal(object)
}
