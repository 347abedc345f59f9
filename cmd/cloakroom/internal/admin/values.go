package admin

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A name is that of a queue, a user or the like. An empty one, which an unset shell variable gives,
// would address the whole list.
type name string

func (n *name) UnmarshalText(text []byte) error {
	*n = name(text)
	if len(text) == 0 || len(text) > field.MaxName {
		return fmt.Errorf("want a name of 1 to %d bytes, not one of %d", field.MaxName, len(text))
	}
	return nil
}

// A count is a number of messages. It is 0 only if the flag was not given.
type count int64

func (c *count) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	*c = count(n)
	if err != nil || n < 1 {
		return fmt.Errorf("want a whole number, 1 or more, not %.40q", text)
	}
	return nil
}

// route returns the path of a kind of thing in the broker's virtual host.
func route(b *remote.Broker, kind string, names ...name) string {
	return rest.Path(append([]string{kind, b.VHost}, texts(names)...)...)
}

func texts(names []name) (all []string) {
	for _, n := range names {
		all = append(all, string(n))
	}
	return all
}

// exchangeName returns the name by which routes know an exchange.
func exchangeName(typed string) name { return name(cmp.Or(typed, "amq.default")) }

// A headerFilter is NAME or NAME=TEXT. One with no name would select every message.
type headerFilter string

func (h *headerFilter) UnmarshalText(text []byte) error {
	*h = headerFilter(text)
	if len(text) == 0 || text[0] == '=' {
		return fmt.Errorf("want NAME or NAME=TEXT, not %.40q", text)
	}
	return nil
}
