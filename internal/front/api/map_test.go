package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func repeated(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestACrowdLeavesRoomForTheOtherSideOfTheMap(t *testing.T) {
	c := start(t)
	c.want(http.StatusNoContent, "POST definitions/%2F", `{"queues":[{"name":"rest"}],
		"exchanges":[{"name":"spare","type":"fanout"},`+repeated(200, `{"name":"a%03d","type":"direct","arguments":{"alternate-exchange":"spare"}}`)+`],
		"bindings":[{"source":"spare","destination":"rest","destination_type":"queue","routing_key":""}]}`)
	for _, query := range []string{"exchange=spare", "queue=rest", ""} {
		m := get[view.Map](c, "routing/%2F?limit=10&"+query)
		node := func(name string) int {
			return slices.IndexFunc(m.Nodes, func(n view.MapNode) bool { return n.Name == name })
		}
		equal(t, node("rest") >= 0, true)
		equal(t, [...]int{m.Hidden, m.Nodes[node("spare")].Hidden, len(m.Edges)}, [...]int{192, 192, 9})
	}
}

func TestManyBindingsBetweenTwoHideNoOtherEdge(t *testing.T) {
	c := start(t)
	c.want(http.StatusNoContent, "POST definitions/%2F", `{"queues":[{"name":"a"},{"name":"z"}],"bindings":[
		{"source":"amq.direct","destination":"z","destination_type":"queue","routing_key":"only"},`+
		repeated(650, `{"source":"amq.direct","destination":"a","destination_type":"queue","routing_key":"k%d"}`)+`]}`)
	m := get[view.Map](c, "routing/%2F?limit=60")
	bindings := map[string]int{}
	for _, edge := range m.Edges {
		bindings[m.Nodes[edge.To].Name] += 1 + edge.More
	}
	equal(t, bindings, map[string]int{"a": 650, "z": 1})
	equal(t, len(m.Edges) <= 600 && m.Truncated && m.Hidden == 0, true)
}

func TestExplainSaysWhenAPublishWouldBeRefused(t *testing.T) {
	c := start(t)
	c.create("exchanges/%2F/inner", `{"internal":true}`)
	c.create("queues/%2F/one", `{"arguments":{"x-max-length":1,"x-overflow":"reject-publish"}}`)
	explain := func(c caller, exchange string) view.Explanation {
		return decode[view.Explanation](c, "POST exchanges/%2F/"+exchange+"/explain", `{"routing_key":"one"}`)
	}
	equal(t, explain(c, "inner").Internal, true)
	plain := explain(c, "amq.default")
	equal(t, plain.Internal || plain.Forbidden || plain.Full != nil, false)
	c.send("amq.default", "one", "x", "")
	equal(t, explain(c, "amq.default").Full, []string{"one"})

	ann := c.addUser("ann", "management", ".*")
	c.want(http.StatusNoContent, "PUT permissions/%2F/ann", `{"configure":"","write":"","read":".*"}`)
	equal(t, explain(ann, "amq.default").Forbidden, true)
}
