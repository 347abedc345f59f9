//go:build rabbitmq && unix

package differential

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A difference is a step that the brokers have answered differently.
type difference struct {
	step                   step
	past                   []step // with that step as the last
	ours, theirs           outcome
	ourReason, theirReason string
}

// known has a test for each difference that is meant, under the first words of its row in docs/rabbitmq.md.
var known = []struct {
	row      string
	explains func(d *difference) bool
}{
	{"A method with several faults", (*difference).bothRefuse},
	{"A name or key that is not UTF-8", func(d *difference) bool { return strings.Contains(d.theirReason, "Malformed UTF-8") }},
	{"Line breaks are removed from", func(d *difference) bool { return d.ever(mentions(`\r\n`)) || d.ever(mentions(`\nz`)) }},
	{"A name may end in `;journal`", func(d *difference) bool { return mentions(";journal")(d.step) }},
	{"Declaring `amq.journal.NAME`", func(d *difference) bool { return mentions("amq.journal.")(d.step) }},
	{"Classic and quorum queues each refuse some", func(d *difference) bool { return strings.Contains(d.theirReason, "'x-queue-mode'") }},
	{"`x-consumer-timeout` is not checked", func(d *difference) bool { return strings.Contains(d.ourReason, "invalid arg 'x-consumer-timeout'") }},
	{"`expiration` is at most 10 years", func(d *difference) bool { return d.ourReason == "" && strictType.MatchString(d.theirReason) }},
	{"A void `CC` or `BCC`", func(d *difference) bool { return strings.Contains(d.theirReason, `CC",void}`) }},
	{"`expiration` is written anew", func(d *difference) bool { return strings.Contains(d.ours.said, "+3600000") }},
	{"On a classic queue, the first consumer stays", func(d *difference) bool {
		return strings.Contains(d.theirReason, "in exclusive use") && d.ever(mentions("x-single-active-consumer"))
	}},
	{"Priorities need `x-max-priority`", func(d *difference) bool { return d.delivers() && d.ever(hasPriority) }},
	{"`basic.qos` with `global=false`", func(d *difference) bool { return d.delivers() && d.hasQosAfterConsume() }},
	{"A dead-letter routing key leaves", func(d *difference) bool {
		return d.ever(mentions("x-dead-letter-routing-key")) && strings.Count(d.theirs.said, `"CC"`) > strings.Count(d.ours.said, `"CC"`)
	}},
	{"Dead letters from several queues", func(d *difference) bool {
		ours, theirs := deathQueue.FindAllString(d.ours.said, -1), deathQueue.FindAllString(d.theirs.said, -1)
		return len(ours) == len(theirs) && !slices.Equal(ours, theirs)
	}},
	{"A message that is requeued into a full", func(d *difference) bool {
		return strings.Count(d.ours.said, "Redelivered:true") > strings.Count(d.theirs.said, "Redelivered:true") && d.ever(mentions("x-max-length"))
	}},
	{"A binding to an exchange that leads to no queue", func(d *difference) bool {
		return is[*wire.BasicPublish](d.step) && d.ours.queues > d.theirs.queues && d.ever(is[*wire.ExchangeBind]) && d.ever(mentions("alternate-exchange"))
	}},
	{"A headers exchange tells", func(d *difference) bool { return d.ours.queues >= d.theirs.queues && d.hasEqualNumbersOfTwoKinds() }},
	{"A dead letter keeps a publisher's", func(d *difference) bool {
		return strings.Contains(d.ours.said, "x-death") && slices.ContainsFunc([]string{`"x-delay"`, `"x-delivery-count"`}, func(name string) bool {
			return strings.Count(d.theirs.said, name) > strings.Count(d.ours.said, name)
		})
	}},
	{"A malformed `x-stream-offset`", func(d *difference) bool {
		return strings.Contains(d.ourReason, "'x-stream-offset'") && d.theirReason == "INTERNAL_ERROR"
	}},
	{"A transaction can commit in part", func(d *difference) bool { return strings.Contains(d.ourReason, "so nothing was committed") }},
}

var (
	strictType = regexp.MustCompile(`expected integer|unacceptable_type,|value_too_large`)
	deathQueue = regexp.MustCompile(`"x-last-death-queue"=\S+`)
)

// documented returns the row that explains the difference, or "".
func (d *difference) documented() string {
	for _, k := range known {
		if k.explains(d) {
			return k.row
		}
	}
	return ""
}

// bothRefuse is the one difference that leaves the brokers in the same state.
func (d *difference) bothRefuse() bool {
	return d.ours.queues == d.theirs.queues && d.ours.said != d.theirs.said && onlyClosed.MatchString(d.ours.said) && onlyClosed.MatchString(d.theirs.said)
}

var onlyClosed = regexp.MustCompile(`^channel\.close \d+$`)

func (d *difference) ever(is func(step) bool) bool { return slices.ContainsFunc(d.past, is) }

func (d *difference) delivers() bool {
	return strings.Contains(d.ours.said+d.theirs.said, "Redelivered:")
}

func (d *difference) hasQosAfterConsume() bool {
	first := slices.IndexFunc(d.past, is[*wire.BasicConsume])
	return first >= 0 && slices.ContainsFunc(d.past[first:], is[*wire.BasicQos])
}

// hasEqualNumbersOfTwoKinds reports whether some binding and some message have them under one name.
func (d *difference) hasEqualNumbersOfTwoKinds() bool {
	for _, binding := range d.past {
		if !is[*wire.QueueBind](binding) && !is[*wire.ExchangeBind](binding) {
			continue
		}
		for name, bound := range binding.table.All() {
			if d.ever(func(s step) bool {
				sent, _ := s.table.Get(string(name))
				_, sentIsInteger := sent.Int()
				_, boundIsInteger := bound.Int()
				return s.properties != nil && sent.Canonical() == bound.Canonical() && sent.Type != bound.Type && (!sentIsInteger || !boundIsInteger)
			}) {
				return true
			}
		}
	}
	return false
}

func is[M wire.Method](s step) bool {
	_, ok := s.method.(M)
	return ok
}

func mentions(text string) func(step) bool {
	return func(s step) bool { return strings.Contains(s.String(), text) }
}

func hasPriority(s step) bool {
	var p message.Properties
	return p.Parse(s.properties) == nil && p.Priority > 0
}

func TestEachKnownDifferenceIsARowOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/rabbitmq.md")
	check(t, err)
	for _, k := range known {
		if !strings.Contains(string(manual), "\n| "+k.row) {
			t.Errorf("no row begins with %q", k.row)
		}
	}
}
