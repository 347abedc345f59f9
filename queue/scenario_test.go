package queue_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Each script in testdata drives one queue. After each command the queue is tended, and what it asks for is
// printed and stored at once. `go test ./queue -rewrite` writes what happens into the scripts.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		store, _ := open(t)
		s := &scene{store: store, stored: queue.Summary{Prefix: 1}, positions: map[string]queue.Position{}}
		s.conditions = queue.Conditions{Now: start, MayRemove: true, MayCopy: true}
		s.elect()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out = nil
			s.run(t, arguments{t, d})
			for more := true; more; {
				var effects []queue.Effect
				effects, more = s.Tend(s.conditions, nil)
				more = s.carryOut(effects...) || more
			}
			return strings.Join(s.out, "\n")
		})
	})
}

// start is the time that scripts call 0.
const start = 1_000_000

// A scene stands in for the leader and the state. Messages and consumers go by their names.
type scene struct {
	*queue.Queue
	store      *queue.Store
	stored     queue.Summary
	settings   queue.Settings
	offered    uint64
	record     *queue.Record
	conditions queue.Conditions

	positions   map[string]queue.Position
	holders     map[string]*client
	clients     map[string]*client
	connections uint64
	out         []string
}

// A client is a consumer on a connection of its own, which has no limits.
type client struct {
	queue.Consumer
	name string
}

func (*client) Credit() int   { return math.MaxInt }
func (*client) HasRoom() bool { return true }
func (*client) Reserve(int)   {}

type arguments struct {
	t *testing.T
	*datadriven.TestData
}

func (a arguments) number(key string, absent int64) int64 {
	a.MaybeScanArgs(a.t, key, &absent)
	return absent
}

// names returns the arguments that have no value, apart from flags.
func (a arguments) names() (names []string) {
	for _, arg := range a.CmdArgs {
		if len(arg.Vals) == 0 && !slices.Contains([]string{"no-ack", "exclusive", "permanent"}, arg.Key) {
			names = append(names, arg.Key)
		}
	}
	return names
}

func (s *scene) say(format string, args ...any) { s.out = append(s.out, fmt.Sprintf(format, args...)) }

func (s *scene) elect() {
	s.Queue = queue.New(1, s.store, &s.stored, &s.settings, s.offered, s.record, s.conditions.Now)
	s.Lost(0)
	s.holders, s.clients = map[string]*client{}, map[string]*client{}
}

func (s *scene) run(t *testing.T, a arguments) {
	switch now := s.conditions.Now; a.Cmd {
	case "configure":
		s.configure(a)
	case "wait":
		s.conditions.Now += a.number("ms", 0)
	case "turn":
		s.conditions.MayRemove = a.HasArg("given")
	case "pause", "resume":
		s.SetPaused(a.Cmd == "pause")
	case "elect":
		s.elect()
	case "absent":
		s.Absent(uint64(a.number("node", 0)), now)
	case "restarted":
		s.Restarted(uint64(a.number("node", 0)), now, 1000)
	case "reported":
		s.Reported(uint64(a.number("node", 0)))
	case "lost":
		s.Lost(uint64(a.number("node", 0)))
	case "expect-consumers":
		s.ExpectConsumers(now)
	case "get":
		s.get(a)
	case "groups":
		s.say("%d groups, %d failing", s.stored.Grouping.Groups, s.stored.Grouping.Failing)
	case "capacity":
		most, refuses := s.Capacity(1)
		s.say("refuses: %t, at %d stored", refuses, most.Count)
	case "show":
		s.say("%d ready, %d unacked, %d deferred", s.Ready().Count, s.Unacked().Count, s.stored.Deferred)
	default:
		for _, name := range a.names() {
			if !s.runOn(name, a) {
				t.Fatalf("%s: no command %q", a.Pos, a.Cmd)
			}
		}
	}
}

func (s *scene) configure(a arguments) {
	s.settings = queue.Settings{
		MessageTTL: a.number("ttl", queue.None), Expires: a.number("expires", queue.None), MaxLength: a.number("max-length", queue.None),
		MaxBytes: queue.None, Overflow: queue.DropHead, Prioritised: a.HasArg("priorities"), SingleActive: a.HasArg("single-active"),
		Retry: queue.Retry{Limit: a.number("delivery-limit", queue.None)}, DefaultLimit: queue.None,
	}
	if a.HasArg("resumed") { // in the same step, so that consumers are waiting while the backlog is linked
		s.SetPaused(false)
	}
	if a.HasArg("grouped") {
		s.settings.GroupBy = "header:g"
	}
	if a.HasArg("reject-publish") {
		s.settings.Overflow = queue.RejectPublish
	}
	var delays []int
	a.MaybeScanArgs(a.t, "retry-delays", &delays)
	for _, delay := range delays {
		s.settings.Retry.DelaysMillis = append(s.settings.Retry.DelaysMillis, int64(delay))
	}
}

// runOn does a command for one message or consumer, and reports whether there is such a command.
func (s *scene) runOn(name string, a arguments) bool {
	now, p, noRetry := s.conditions.Now, s.positions[name], queue.Retry{Limit: queue.None}
	switch a.Cmd {
	case "publish":
		s.publish(name, a)
	case "consume":
		c := s.newClient(name, a)
		if err := s.Subscribe(&c.Consumer); err != nil {
			s.say("refuse %s: %v", name, err)
		} else {
			s.Wake(&c.Consumer)
		}
	case "reclaim":
		var by string
		a.ScanArgs(a.t, "by", &by)
		if c := s.clients[by]; s.Reclaim(&c.Consumer, p, 0) {
			c.Charge(0, 0)
			s.holders[name] = c
		} else {
			s.say("%s is not to be had", name)
		}
	case "cancel":
		s.cancel(s.clients[name])
	case "lose":
		s.lose(s.clients[name])
	case "ack":
		s.settle(name)
		s.remove(p)
	case "release":
		s.settle(name)
		s.carryOut(s.HandBack(p))
	case "fail":
		s.settle(name)
		s.carryOut(s.Fail(p, queue.Failure{Text: "no", Permanent: a.HasArg("permanent")}, noRetry, time.UnixMilli(now)))
	default:
		return false
	}
	return true
}

func (s *scene) publish(name string, a arguments) {
	now, padding := s.conditions.Now, strings.Repeat("x", int(a.number("header-bytes", 0)))
	properties := message.Properties{Headers: field.Table(nil).Append("padding", field.String(padding))}
	if group := ""; a.MaybeScanArgs(a.t, "group", &group) {
		properties.Headers = properties.Headers.Append("g", field.String(group))
	}
	envelope := message.Envelope{RoutingKey: []byte(name), Properties: properties.Append(nil)}
	m := queue.Message{Position: queue.Position{Priority: uint8(a.number("priority", 0))}, ArrivedAt: now, Size: 1, Envelope: envelope.Append(nil)}
	m.Arrival = s.stored.LastSeq + 1
	if a.HasArg("delay") {
		m.Due = now + a.number("delay", 0)
	}
	if a.HasArg("ttl") {
		m.ExpiresAt = now + a.number("ttl", 0)
	}
	s.positions[name] = s.store.Add(&s.stored, m)
	s.NoteExpiry(m.ExpiresAt)
}

func (s *scene) newClient(name string, a arguments) *client {
	s.connections++
	c := &client{name: name}
	c.Consumer = queue.Consumer{
		Receiver: c, Connection: &queue.Connection{ID: s.connections, Lease: uint64(a.number("node", 0)), FrameMax: int(a.number("frame-max", 0))},
		Since: uint64(a.number("since", int64(s.connections))), Priority: a.number("priority", 0), Prefetch: int(a.number("prefetch", 0)), Exclusive: a.HasArg("exclusive"),
	}
	s.clients[name] = c
	return c
}

func (s *scene) get(a arguments) {
	c := s.newClient("get", a)
	c.Cancelled = true
	s.BeginGet(&c.Consumer, s.conditions.Now)
	defer s.EndGet(&c.Consumer, s.conditions.Now)
	for answer := queue.Pending; answer == queue.Pending; {
		effects, next, err := s.Get(&c.Consumer, s.conditions, nil)
		s.carryOut(effects...)
		answer = next
		if answer == queue.Empty {
			s.say("%v", cmp.Or(err, errors.New("empty")))
		}
	}
}

func (s *scene) cancel(c *client) {
	c.Cancelled = true
	if s.Unsubscribe(&c.Consumer, s.conditions.Now) {
		s.say("%s was the last consumer", c.name)
	}
}

func (s *scene) lose(c *client) {
	s.cancel(c)
	loss := queue.Loss{Connection: c.Connection, Held: c.Unacked(), Newest: s.connections}
	for _, name := range slices.Sorted(maps.Keys(s.holders)) {
		if p, now := s.positions[name], s.conditions.Now; s.holders[name] == c {
			failure := s.Judge(p, loss, now)
			s.settle(name)
			s.carryOut(s.Fail(p, failure, queue.Retry{Limit: queue.None}, time.UnixMilli(now)))
		}
	}
}

func (s *scene) settle(name string) {
	c := s.holders[name]
	delete(s.holders, name)
	c.Settle(s.positions[name].Seq)
	if !c.Cancelled {
		s.Wake(&c.Consumer)
	}
}

func (s *scene) remove(p queue.Position) {
	s.store.Remove(&s.stored, p)
	s.Taken(p)
}

// regroup links only two messages at a time, so that scripts see a backlog in slices.
func (s *scene) regroup() {
	switch by := s.settings.GroupBy; {
	case by == "":
		s.stored.Grouping = nil
	case s.stored.Grouping == nil:
		s.stored.Grouping = queue.NewGrouping(&s.stored, by, 2+s.stored.LastSeq)
	default:
		s.store.LinkBacklog(&s.stored, 2)
	}
	s.Regrouped()
}

func nameOf(m queue.Message) string { return string(message.Decode(m.Envelope).RoutingKey) }

// carryOut reports whether it has stored anything, after which the queue is to be tended again.
func (s *scene) carryOut(effects ...queue.Effect) (stored bool) {
	for _, e := range effects {
		stored = s.note(e) || stored
	}
	return stored
}

func (s *scene) note(e queue.Effect) (stored bool) {
	m := e.Message
	switch e.Kind {
	case queue.Deliver:
		c := e.Consumer.Receiver.(*client)
		s.holders[nameOf(m)] = c
		s.say("deliver %s to %s%s", nameOf(m), c.name, map[bool]string{true: ", redelivered"}[e.Redelivered])
	case queue.Drop, queue.GiveUp, queue.Park:
		s.say("%s %s: %s", map[queue.EffectKind]string{queue.Drop: "drop", queue.GiveUp: "give up", queue.Park: "park"}[e.Kind], nameOf(m), e.Reason)
		s.remove(m.Position)
		return true
	case queue.Defer:
		s.say("retry %s at %d, after %d attempts", nameOf(m), e.At-start, m.Attempts)
		m.Due = e.At
		s.positions[nameOf(m)] = s.store.AddInPlaceOf(&s.stored, m, m.Seq)
		s.remove(e.Message.Position)
	case queue.Regroup:
		s.regroup()
		return true
	case queue.Rewrite:
		s.say("note %d attempts at %s", m.Attempts, nameOf(m))
		s.store.Rewrite(&s.stored, m.Position, m.Attempts, m.Envelope)
		s.Rewritten(m.Position)
	case queue.Promote:
		s.store.Promote(&s.stored, s.conditions.Now, upTo(100), func(_ uint64, m queue.Message) {
			s.say("promote %s", nameOf(m))
			s.positions[nameOf(m)] = m.Position
		})
		s.Promoted(s.conditions.Now)
		return true
	case queue.Offer, queue.Note:
		if e.Seq < s.offered {
			s.say("record that nothing past number %d was delivered", e.Seq)
		}
		s.offered, s.record = e.Seq, e.Record
		s.OfferStored(e.Seq, e.Record)
		return true
	case queue.Expire, queue.Forsake:
		s.say("delete the queue")
		s.Close(nil)
	case queue.Reopen:
		for _, c := range s.clients {
			if c.Connection == e.Connection && !c.Cancelled {
				s.Wake(&c.Consumer)
			}
		}
		return true
	case queue.AwaitTurn:
		s.say("wait for a turn")
	case queue.WakeAt:
		if line := fmt.Sprint("wake at ", e.At-start); !slices.Contains(s.out, line) {
			s.say("%s", line)
		}
	}
	return false
}
