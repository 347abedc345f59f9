package definitions

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// The components of the parameters that RabbitMQ keeps limits and operator policies in. A virtual host has one
// parameter of the first, named LimitsParameter.
const (
	LimitsComponent         = "vhost-limits"
	LimitsParameter         = "limits"
	OperatorPolicyComponent = "operator_policy"
)

// The limits that there are.
var (
	VHostLimitNames = []string{state.MaxBytes, state.MaxConnections, state.MaxPublishRate, state.MaxQueues}
	userLimitNames  = []string{state.MaxChannels, state.MaxConnections}
)

// CheckLimit gives a limit its value. Its error starts with the limit's name.
func CheckLimit(l state.Limit, v field.Value) (state.Limit, error) {
	names := VHostLimitNames
	if l.VHost == "" {
		names = userLimitNames
	}
	if !slices.Contains(names, l.Name) {
		return l, fmt.Errorf("%.40q is an unknown limit: want %s", l.Name, jsonform.OneOf(names))
	}
	var ok bool
	l.Value, ok = wholeNumber(v)
	want := "a whole number, or -1 for no limit"
	switch text, isText := v.Text(); {
	case l.Name == state.MaxBytes && isText:
		size, err := settings.ParseSize(text)
		l.Value, ok, want = size, err == nil, `a whole number, a size such as "10 GiB", or -1 for no limit`
	case l.Name == state.MaxPublishRate && ok && l.Value == 0:
		ok, want = false, "1 or more, or -1 for no limit"
	}
	if !ok {
		return l, fmt.Errorf("%s: want %s, not the %s '%.40s'", l.Name, want, v.TypeName(), v)
	}
	return l, nil
}

// wholeNumber takes one such as 1e9 too.
func wholeNumber(v field.Value) (int64, bool) {
	if n, ok := v.Int(); ok {
		return n, true
	}
	f, ok := v.Float()
	return int64(f), ok && f == math.Trunc(f) && math.Abs(f) < 1<<62
}

// CheckLimits reads those of the virtual host or the user that of names. given is an object or, as
// rabbitmqctl exports it, a list of pairs. It may be absent.
func CheckLimits(of state.Limit, given field.Value) (limits []state.Limit, err error) {
	table, err := limitsTable(given)
	for name, v := range table.All() {
		of.Name = string(name)
		l, err := CheckLimit(of, v)
		if err != nil {
			return nil, err
		}
		limits = append(limits, l)
	}
	return limits, err
}

func limitsTable(given field.Value) (table field.Table, err error) {
	if table, ok := given.Table(); ok || given.Type == 0 || given.Type == field.TypeVoid {
		return table, nil
	}
	malformed := fmt.Errorf(`want an object such as {"max-connections":10}, not the %s '%.40s'`, given.TypeName(), given)
	pairs, ok := given.Array()
	if !ok {
		return nil, malformed
	}
	for _, pair := range pairs {
		if object, ok := pair.Table(); ok { // older releases wrote one for each
			table = append(table, object...)
			continue
		}
		parts, _ := pair.Array()
		if len(parts) != 2 {
			return nil, malformed
		}
		name, ok := parts[0].Text()
		if !ok || len(name) > field.MaxName {
			return nil, malformed
		}
		table = table.Append(name, parts[1])
	}
	return table, nil
}

func limitObject(l state.Limit) object {
	if l.VHost == "" {
		return object{kind: "the " + l.Name + " of user", name: l.User}
	}
	return object{"limit", l.VHost, l.Name}
}

// limits adds those that stand under a key. An export has a virtual host's in two places.
func (p *parser) limits(key string, of state.Limit, given field.Value) error {
	limits, err := CheckLimits(of, given)
	if err != nil {
		return skippable(fmt.Errorf("%s: %w", key, err))
	}
	for _, l := range limits {
		err = cmp.Or(err, add(p, &p.define.Limits, limitObject(l), l))
	}
	return err
}

// ownLimits adds those at the top of the file of one virtual host.
func (p *parser) ownLimits(given field.Value) error {
	if len(given.Raw) == 0 {
		return nil
	}
	var vhost string
	if err := p.place(&vhost); err != nil {
		return fmt.Errorf("limits: %w", err)
	}
	err := p.limits("limits", state.Limit{VHost: vhost}, given)
	if isSkippable(err) {
		p.skip("%v", err)
		return nil
	}
	return err
}

func (p *parser) limitsParameter(given *parameter) error {
	if err := p.place(&given.VHost); err != nil {
		return err
	}
	return p.limits("value", state.Limit{VHost: given.VHost}, given.Value)
}

// OperatorPolicyOf reads the value of a parameter. The caller must give it its names, and Check it.
func OperatorPolicyOf(value field.Value) (Policy, error) {
	policy := Policy{Operator: true}
	text, err := value.MarshalJSON()
	if err == nil {
		err = jsonform.Decode(text, &policy)
	}
	return policy, err
}

func (p *parser) operatorPolicy(given *parameter) error {
	policy, err := OperatorPolicyOf(given.Value)
	if err != nil {
		return skippable(fmt.Errorf("value: %w", err))
	}
	policy.VHost, policy.Name = given.VHost, given.Name
	return p.policy(&policy)
}

func (p *planner) limit(l *state.Limit) comparison {
	value, exists := p.m.LimitsBeside(*l)[l.Name]
	return comparison{exists: exists, same: value == l.Value}
}

// checkQueueLimits refuses new queues past a limit that the file leaves as it is. One that it brings
// itself may be below its own queues, since a limit can be lowered at any time, and an export must import.
func (p *planner) checkQueueLimits(given, needed *state.Define) error {
	added := map[string]int64{}
	for _, q := range needed.Queues {
		if !q.Parking && p.in(q.VHost).Queues[q.Name] == nil {
			added[q.VHost]++
		}
	}
	for _, l := range given.Limits {
		if l.Name == state.MaxQueues {
			delete(added, l.VHost)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		v := p.in(name)
		if limit, bounded := v.Limits.Bound(state.MaxQueues); bounded && !p.onlyMissing && v.QueueCount()+added[name] > limit {
			return refusal.Errorf(refusal.Invalid, "nothing was imported: adding %d queues to the %d of vhost '%s' would pass its max-queues of %d",
				added[name], v.QueueCount(), name, limit)
		}
	}
	return nil
}

func (n *narrator) limit(l state.Limit) {
	old, exists := n.planner.m.LimitsBeside(l)[l.Name]
	name := l.Name
	if l.VHost == "" {
		name += fmt.Sprintf(" of user '%s'", l.User)
	}
	n.add("limit", l.VHost, name, !exists, differs("it", strconv.FormatInt(old, 10), strconv.FormatInt(l.Value, 10)))
}

// LimitsValue returns limits as the value of a parameter.
func LimitsValue(limits map[string]int64) field.Value {
	var table field.Table
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		table = table.Append(name, field.Int64(limits[name]))
	}
	return field.Nested(table)
}

// OperatorPolicyValue returns one as the value of a parameter.
func OperatorPolicyValue(pattern, applyTo string, priority int64, definition field.Table) field.Value {
	return field.Nested(field.Table(nil).Append("pattern", field.String(pattern)).Append("definition", field.Nested(definition)).
		Append("priority", field.Int64(priority)).Append("apply-to", field.String(applyTo)))
}

// exportLimits adds limits and operator policies to a document that is otherwise whole. where is as in Export.
func exportLimits(d *state.Define, doc *Document, where func(vhost string) string) {
	byOwner := map[state.Limit]state.Limits{}
	for _, l := range d.Limits {
		owner := state.Limit{VHost: l.VHost, User: l.User}
		if byOwner[owner] == nil {
			byOwner[owner] = state.Limits{}
		}
		byOwner[owner][l.Name] = l.Value
	}
	for i, u := range doc.Users {
		doc.Users[i].Limits, _ = LimitsValue(byOwner[state.Limit{User: u.Name}]).Table()
	}
	var parameters []parameter
	for owner, limits := range byOwner {
		if owner.VHost != "" {
			parameters = append(parameters, parameter{VHost: where(owner.VHost), Component: LimitsComponent, Name: LimitsParameter, Value: LimitsValue(limits)})
		}
	}
	for _, p := range d.Policies {
		if p.Operator {
			value := OperatorPolicyValue(p.Pattern, p.ApplyTo, p.Priority, p.Definition)
			parameters = append(parameters, parameter{VHost: where(p.VHost), Component: OperatorPolicyComponent, Name: p.Name, Value: value})
		}
	}
	doc.Parameters = append(doc.Parameters, sorted(parameters, func(p parameter) (parameter, []string) { return p, []string{p.VHost, p.Component, p.Name} })...)
}

func withoutOperators(policies []state.Policy) []state.Policy {
	return slices.DeleteFunc(slices.Clone(policies), func(p state.Policy) bool { return p.Operator })
}
