package modeltest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func TestDefinitionsTakeLittleOfTheMemoryHoweverHighMaxBytesIs(t *testing.T) {
	t.Parallel()
	c := startNode(t).connect()
	c.define(&state.Define{Limits: []state.Limit{{VHost: "/", Name: state.MaxBytes, Value: 1 << 40}}})
	l := c.node.admin.Leader
	check(t, l.Do(func() error { l.Config.MemoryLimit = 16 << 20; return nil }))
	wide := field.Table(nil).Append("x-padding", field.String(strings.Repeat("x", 100_000)))
	var err error
	declared := 0
	for ; err == nil && declared < 100; declared++ {
		_, err = c.session.DeclareExchange(state.Exchange{Name: fmt.Sprint(declared), Type: "fanout", Arguments: wide})
	}
	if declared != 22 || !strings.Contains(fmt.Sprint(err), "memory allows") { // 1 MiB, and a reserve of a little more
		t.Fatalf("declaration %d: %v", declared, err)
	}
}
