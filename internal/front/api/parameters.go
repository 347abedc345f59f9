package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// As in RabbitMQ, limits and operator policies are parameters too, beside their own routes.

func parameterRoutes() []Route {
	const one = "/api/parameters/{component}/{vhost}/{name}"
	pause := func(paused bool) func(*Call) error {
		return operating(func(c *Call, o admin.Operator) error { return c.done(o.PauseParameter(c.parameter(), paused)) })
	}
	return append(perVHost("parameters/{component}", policymaker, listParameters), []Route{
		{"GET /api/parameters", policymaker, listParameters},
		{"GET " + one, policymaker, operating(showParameter)},
		{"PUT " + one, administrator, operating(putParameter)},
		{"DELETE " + one, administrator, operating(deleteParameter)},
		{"POST " + one + "/pause", administrator, pause(true)},
		{"POST " + one + "/resume", administrator, pause(false)},
	}...)
}

func (c *Call) parameter() state.ParameterRef {
	return state.ParameterRef{VHost: c.path("vhost"), ParameterName: state.ParameterName{Component: c.path("component"), Name: c.path("name")}}
}

// parametersOf lists those of a component, or of all if that is "".
func parametersOf(o admin.Operator, component, vhost string) ([]view.Parameter, error) {
	all, err := o.Parameters(vhost)
	limits, limitsErr := o.VHostLimits(vhost)
	for _, l := range limits {
		all = append(all, view.Parameter{VHost: l.VHost, Component: definitions.LimitsComponent, Name: definitions.LimitsParameter, Value: definitions.LimitsValue(l.Value)})
	}
	policies, policiesErr := o.OperatorPolicies(vhost)
	for _, p := range policies {
		value := definitions.OperatorPolicyValue(p.Pattern, p.ApplyTo, p.Priority, p.Definition)
		all = append(all, view.Parameter{VHost: p.VHost, Component: definitions.OperatorPolicyComponent, Name: p.Name, Value: value})
	}
	all = slices.DeleteFunc(all, func(p view.Parameter) bool { return component != "" && p.Component != component })
	slices.SortFunc(all, func(a, b view.Parameter) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Component, b.Component), cmp.Compare(a.Name, b.Name))
	})
	return all, cmp.Or(err, limitsErr, policiesErr)
}

func listParameters(c *Call) error {
	return listing(func(o admin.Operator, vhost string) ([]view.Parameter, error) {
		return parametersOf(o, c.path("component"), vhost)
	})(c)
}

func findParameter(o admin.Operator, ref state.ParameterRef) (view.Parameter, error) {
	all, err := parametersOf(o, ref.Component, ref.VHost)
	return first(all, err, func(p view.Parameter) bool { return p.Name == ref.Name }, state.NotFound(ref.Component, ref.Name, ref.VHost))
}

func showParameter(c *Call, o admin.Operator) error {
	found, err := findParameter(o, c.parameter())
	return sendOne(c, found, err)
}

func putParameter(c *Call, o admin.Operator) error {
	var given view.ParameterSettings
	if err := Read(c, &given); err != nil {
		return err
	}
	switch ref := c.parameter(); {
	case linkdef.IsComponent(ref.Component):
		return putLink(c, o, given)
	case ref.Component == definitions.LimitsComponent:
		return replaceLimits(c, o, given.Value)
	case ref.Component == definitions.OperatorPolicyComponent:
		policy, err := definitions.OperatorPolicyOf(given.Value)
		if err != nil {
			return badRequest("value: %v", err)
		}
		policy.VHost, policy.Name = ref.VHost, ref.Name
		return operatorPolicies.store(c, o, policy)
	}
	known := append(linkdef.Components(), definitions.LimitsComponent, definitions.OperatorPolicyComponent)
	return badRequest("the component %.60q is unknown: want %s", c.path("component"), jsonform.OneOf(known))
}

func putLink(c *Call, o admin.Operator, given view.ParameterSettings) error {
	checked, warnings, err := definitions.CheckParameter(c.parameter(), given.Value)
	if err != nil {
		return invalid(err)
	}
	checked.User, err = c.User.StandIn(view.KindLink, given.User)
	if err != nil {
		return err
	}
	checked.Paused = given.Paused != nil && *given.Paused
	created, err := o.PutParameter(checked, given.Paused == nil)
	if err != nil {
		return err
	}
	for _, warning := range warnings[:min(len(warnings), maxWarningHeaders)] {
		c.Writer.Header().Add(view.WarningHeader, strings.Trim(fmt.Sprintf("%+q", warning), `"`)) // a header is ASCII
	}
	return c.put(created, nil)
}

// replaceLimits gives the path's virtual host these limits and no others.
func replaceLimits(c *Call, o admin.Operator, value field.Value) error {
	vhost := c.path("vhost")
	if c.path("name") != definitions.LimitsParameter {
		return badRequest("the one parameter of %s is named %s", definitions.LimitsComponent, definitions.LimitsParameter)
	}
	next, err := definitions.CheckLimits(state.Limit{VHost: vhost}, value)
	if err != nil {
		return badRequest("value: %v", err)
	}
	earlier, err := o.VHostLimits(vhost)
	if err := setLimitsAfter(o, next, err); err != nil {
		return err
	}
	var dropped []state.Limit
	for _, limits := range earlier {
		for name := range limits.Value {
			if !slices.ContainsFunc(next, func(l state.Limit) bool { return l.Name == name }) {
				dropped = append(dropped, state.Limit{VHost: vhost, Name: name})
			}
		}
	}
	if len(dropped) > 0 {
		err = o.ClearLimits(dropped...)
	}
	return c.put(len(earlier) == 0, err)
}

func deleteParameter(c *Call, o admin.Operator) error {
	ref := c.parameter()
	switch ref.Component {
	case definitions.OperatorPolicyComponent:
		return operatorPolicies.delete(c, o)
	case definitions.LimitsComponent:
		if _, err := findParameter(o, ref); err != nil {
			return err
		}
		return replaceLimits(c, o, field.Nested(nil))
	}
	return c.done(o.DeleteParameter(ref))
}
