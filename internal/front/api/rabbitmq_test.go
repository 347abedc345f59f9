package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestStatusesAreRabbitMQs(t *testing.T) {
	c := start(t)
	script, err := os.ReadFile("testdata/statuses.txt")
	check(t, err)
	for line := range strings.Lines(string(script)) {
		words := append(strings.Fields(line), "")
		if len(words) == 1 || words[0] == "#" {
			continue
		}
		status, err := strconv.Atoi(words[0])
		check(t, err)
		c.want(status, words[1]+" "+words[2], words[3])
	}
}

// must returns a function that unwraps one of rabbit-hole's results.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func TestRabbitHoleManagesTheTopology(t *testing.T) {
	c := start(t)
	r := must(rabbithole.NewClient(c.base, "guest", "guest"))(t)
	must(r.PutVhost("a/b", rabbithole.VhostSettings{Description: "d", Tags: []string{"x", "y"}, DefaultQueueType: "quorum"}))(t)
	equal(t, must(r.GetVhost("a/b"))(t).Tags, rabbithole.VhostTags{"x", "y"})
	must(r.PutUser("ann", rabbithole.UserSettings{PasswordHash: rabbithole.Base64EncodedSaltedPasswordHashSHA512("pw"),
		HashingAlgorithm: rabbithole.HashingAlgorithmSHA512, Tags: rabbithole.UserTags{"management"}}))(t)
	equal(t, must(r.ListUsersWithoutPermissions())(t)[0].Name, "ann")
	must(r.UpdatePermissionsIn("a/b", "ann", rabbithole.Permissions{Configure: "c", Write: "w", Read: "r"}))(t)
	equal(t, must(r.ListPermissionsOf("ann"))(t), []rabbithole.PermissionInfo{{User: "ann", Vhost: "a/b", Configure: "c", Write: "w", Read: "r"}})
	equal(t, must(must(rabbithole.NewClient(c.base, "ann", "pw"))(t).Whoami())(t).Name, "ann")

	must(r.DeclareExchange("a/b", "x y", rabbithole.ExchangeSettings{Type: "topic", Durable: true}))(t)
	must(r.DeclareQueue("a/b", "q%", rabbithole.QueueSettings{Durable: true}))(t)
	must(r.PutPolicy("a/b", "p", rabbithole.Policy{Pattern: "^q", ApplyTo: "queues", Definition: rabbithole.PolicyDefinition{"max-length": 5}}))(t)
	for _, b := range []rabbithole.BindingInfo{{RoutingKey: "k.# /+~"}, {RoutingKey: "k.*", Arguments: map[string]any{"a": 1}}} {
		b.Source, b.Destination, b.DestinationType = "x y", "q%", "queue"
		must(r.DeclareBinding("a/b", b))(t)
	}
	equal(t, must(r.PublishToExchange("a/b", "x y", rabbithole.PublishOptions{RoutingKey: "k.1", Payload: "hi", PayloadEncoding: "string"}))(t).Routed, true)
	q := must(r.GetQueue("a/b", "q%"))(t)
	equal(t, fmt.Sprintln(q.Type, q.Policy, q.Messages, q.MessagesReady, q.MessagesBytes, q.MessageStats.Publish), "quorum p 1 1 2 1\n")
	equal(t, must(r.GetExchange("a/b", "x y"))(t).PublishStats.PublishOut, 1)
	equal(t, must(r.PagedListQueuesWithParameters(url.Values{"page": {"1"}}))(t).TotalCount, 1)
	equal(t, len(must(r.ListBindings())(t)), 3)

	exported := must(r.ListDefinitions())(t)
	for _, b := range must(r.ListQueueBindingsBetween("a/b", "x y", "q%"))(t) {
		must(r.DeleteBinding("a/b", b))(t)
	}
	equal(t, len(must(r.ListExchangeBindingsWithSource("a/b", "x y"))(t)), 0)
	must(r.PurgeQueue("a/b", "q%"))(t)
	must(r.DeleteQueue("a/b", "q%", rabbithole.QueueDeleteOptions{IfEmpty: true}))(t)
	must(r.DeleteVhost("a/b"))(t)
	equal(t, len(must(r.ListVhosts())(t)), 1)
	exported.Permissions = nil // rabbit-hole's type for them drops the user and the virtual host
	must(r.UploadDefinitions(exported))(t)
	equal(t, len(must(r.ListQueueBindings("a/b", "q%"))(t)), 3)
	equal(t, must(r.GetPolicy("a/b", "p"))(t).Pattern, "^q")
}

func TestRabbitHoleSeesNodesAndClients(t *testing.T) {
	c := start(t)
	r := must(rabbithole.NewClient(c.base, "guest", "guest"))(t)
	c.create("queues/%2F/q", `{}`)
	conn, ch := c.dial()
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	check(t, ch.Qos(7, 0, false))
	deliveries := must(ch.Consume("q", "tag", false, false, false, false, nil))(t)
	c.send("amq.default", "q", "hi", "")
	<-deliveries

	overview := must(r.Overview())(t)
	equal(t, overview.ObjectTotals, rabbithole.ObjectTotals{Consumers: 1, Queues: 1, Exchanges: 6, Connections: 1, Channels: 1})
	equal(t, overview.QueueTotals.MessagesUnacknowledged, 1)
	equal(t, must(r.GetNode(overview.Node))(t).IsRunning, true)
	equal(t, len(must(r.ListNodes())(t)), 1)
	must(r.SetClusterName(rabbithole.ClusterName{Name: "ours"}))(t)
	equal(t, must(r.GetClusterName())(t).Name, "ours")
	equal(t, must(r.HealthCheckAlarms())(t).Status, "ok")
	equal(t, must(r.HealthCheckPortListener(uint(overview.Listeners[0].Port)))(t).Status, "ok")
	equal(t, must(r.HealthCheckProtocolListener(rabbithole.AMQP091))(t).Status, "ok")
	equal(t, len(must(r.ListShovels())(t))+len(must(r.ListOperatorPolicies())(t)), 0)
	equal(t, must(r.ListFeatureFlags())(t)[0].State, rabbithole.StateEnabled)

	consumer := must(r.ListConsumersIn("/"))(t)[0]
	equal(t, fmt.Sprintln(consumer.ConsumerTag, consumer.Queue.Name, consumer.PrefetchCount), "tag q 7\n")
	equal(t, (*must(r.GetQueue("/", "q"))(t).ConsumerDetails)[0].ConsumerTag, "tag")
	equal(t, must(r.GetChannel(consumer.ChannelDetails.Name))(t).UnacknowledgedMessageCount, 1)
	name := must(r.ListConnections())(t)[0].Name
	equal(t, must(r.GetConnection(name))(t).ClientProperties["connection_name"], any("tester"))
	equal(t, len(get[[]view.Channel](c, "connections/"+url.PathEscape(name)+"/channels")), 1)
	must(r.CloseConnection(name))(t)
	equal(t, (<-closed).Code, amqp.ConnectionForced)
}

func TestAwkwardNamesWorkInEveryRoute(t *testing.T) {
	c := start(t)
	for _, name := range []string{"a/b", "a b+c", "100%", "%2F", "Очередь 队列", "..", ".", "a?b#c&d", "<b>\"'\n", "messages"} {
		n := strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
		in := n + "/" + n
		c.create("vhosts/"+n, "")
		c.create("users/"+n, `{"tags":""}`)
		c.create("permissions/"+in, `{"configure":"","write":"","read":""}`)
		c.create("policies/"+in, `{"pattern":"","definition":{"journal":true}}`)
		c.create("exchanges/"+in, `{"type":"fanout"}`)
		c.create("queues/"+in, "")
		bound := c.want(http.StatusCreated, "POST bindings/"+n+"/e/"+n+"/q/"+n, fmt.Sprintf(`{"routing_key":%q}`, name))
		equal(t, decode[view.Explanation](c, "POST exchanges/"+in+"/explain", "").Queues, []string{name})
		c.want(http.StatusOK, "POST exchanges/"+in+"/publish", `{"payload":"hi","payload_encoding":"string"}`, `"routed":true`)
		equal(t, payloads(get[view.QueuePage](c, "queues/"+in+"/messages").Messages), "hi")
		c.want(http.StatusOK, "POST queues/"+in+"/get", `{"ackmode":"ack_requeue_false"}`, `"hi"`)
		equal(t, payloads(get[view.JournalPage](c, "journals/"+in).Messages), "hi")
		q := get[view.Queue](c, "queues/"+in)
		equal(t, [3]string{q.VHost, q.Name, q.Policy}, [3]string{name, name, name})
		equal(t, len(get[[]view.Queue](c, "queues/"+n+"?name="+url.QueryEscape(name))), 1)
		equal(t, len(get[view.Map](c, "routing/"+n+"?queue="+url.QueryEscape(name)).Edges), 1)
		c.want(http.StatusOK, "GET "+c.want(http.StatusCreated, "POST blobs/"+n, "blob").header.Get("Location"), "", "blob")
		c.want(http.StatusOK, "GET /metrics", "", "cloakroom_queue_consumers{")
		c.want(http.StatusNoContent, "POST definitions", c.want(http.StatusOK, "GET definitions", "").body)
		for _, path := range []string{"bindings/" + n + "/e/" + n + "/q/" + bound.header.Get("Location"),
			"queues/" + in, "exchanges/" + in, "policies/" + in, "permissions/" + in, "users/" + n, "vhosts/" + n} {
			c.want(http.StatusOK, "GET "+path, "")
			c.want(http.StatusNoContent, "DELETE "+path, "")
			c.want(http.StatusNotFound, "GET "+path, "")
		}
	}
}

func TestAnEmptyNameDoesNotWidenARequest(t *testing.T) {
	c := start(t)
	for _, request := range []string{"GET queues//", "POST definitions//", "DELETE connections//", "DELETE connections/username//", "GET queues///q"} {
		c.want(http.StatusNotFound, request, "")
	}
}

func TestListsAreFilteredSortedAndPaged(t *testing.T) {
	c := start(t)
	for name, depth := range map[string]int{"a1": 2, "A2": 0, "a3": 3, "b": 1} {
		c.create("queues/%2F/"+name, "")
		for range depth {
			c.send("amq.default", name, "m", "")
		}
	}
	names := func(queues []view.Queue) string {
		return strings.Join(each(queues, func(q view.Queue) string { return q.Name }), " ")
	}
	equal(t, names(get[[]view.Queue](c, "queues")), "A2 a1 a3 b")
	equal(t, get[[]view.Queue](c, "queues?sort=oldest_message_at")[3].Name, "A2")
	equal(t, names(get[[]view.Queue](c, "queues/?sort=message_stats.publish&sort_reverse=true")), "a3 a1 b A2")
	equal(t, names(get[[]view.Queue](c, "queues?name=%5Ea%5B12%5D&use_regex=true")), "A2 a1")
	page := get[view.Page[view.Queue]](c, "queues/%2F?name=a&sort=messages&page=2&page_size=2")
	equal(t, names(page.Items), "a3")
	equal(t, [5]int{page.Page, page.PageCount, page.ItemCount, page.FilteredCount, page.TotalCount}, [5]int{2, 2, 1, 3, 4})
	equal(t, c.try("GET queues/%2F/b?columns=name,message_stats.publish,nope", "").body, `{"message_stats":{"publish":1},"name":"b"}`+"\n")
}
