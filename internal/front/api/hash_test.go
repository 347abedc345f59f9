package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestAHashExchangeSendsAKeyWhereExplainSaidBeforeARestart(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	// Each has the exchange's arguments, and the key in a probe and in a message's properties.
	ways := map[string][3]string{
		"header":      {`"hash-header":"h"`, `"headers":{"h":%d}`, `"headers":{"h":%d}`},
		"id":          {`"hash-property":"message_id"`, `"message_id":"%d"`, `"message_id":"%d"`},
		"correlation": {`"hash-property":"correlation_id"`, `"correlation_id":"%d"`, `"correlation_id":"%d"`},
		"timestamp":   {`"hash-property":"timestamp"`, `"timestamp":%d`, `"timestamp":%d`},
	}
	const keys = 8
	c.create("queues/%2F/a", "")
	c.create("queues/%2F/b", "")
	explained := map[string][]string{}
	for name, way := range ways {
		c.create("exchanges/%2F/"+name, `{"type":"x-consistent-hash","arguments":{`+way[0]+`}}`)
		c.bind(name, "q/b", "2")
		c.bind(name, "q/a", "2")
		for key := 1; key <= keys; key++ {
			e := decode[view.Explanation](c, "POST exchanges/%2F/"+name+"/explain", "{"+fmt.Sprintf(way[1], key)+"}")
			equal(t, len(e.Queues), 1)
			explained[name+e.Queues[0]] = append(explained[name+e.Queues[0]], fmt.Sprint(key))
		}
	}
	c.broker.Restart()
	for name, way := range ways {
		for key := 1; key <= keys; key++ {
			c.send(name, "same", fmt.Sprint(key), fmt.Sprintf(way[2], key))
		}
		for _, queue := range []string{"a", "b"} {
			got := each(c.take(queue, "ack_requeue_false", keys), func(m view.Message) string { return m.Payload })
			equal(t, got, explained[name+queue])
			equal(t, len(got) > 0, true)
		}
	}
	c.want(http.StatusOK, "GET routing/%2F?exchange=header", "", `"share":0.5`)
	c.want(http.StatusOK, "POST exchanges/%2F/header/explain", "", `"hashed_by":"header h"`)
}

func TestAHashExchangeRefusesWhatIsNoWeightOrProperty(t *testing.T) {
	c := start(t)
	for _, arguments := range []string{`"hash-property":"type"`, `"hash-header":7`, `"hash-header":"h","hash-property":"timestamp"`} {
		c.want(http.StatusBadRequest, "PUT exchanges/%2F/x", `{"type":"x-consistent-hash","arguments":{`+arguments+`}}`, "hash-")
	}
	c.create("exchanges/%2F/x", `{"type":"x-consistent-hash"}`)
	c.create("queues/%2F/q", "")
	for _, key := range []string{"", "0", "-1", "1.5", "orders"} {
		c.want(http.StatusBadRequest, "POST bindings/%2F/e/x/q/q", `{"routing_key":"`+key+`"}`, "weight")
	}
}
