package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

type policies struct {
	List   listPolicies `cmd:"" default:"withargs" help:"List policies."`
	Set    setPolicy    `cmd:"" help:"Create or replace a policy. It acts at once."`
	Delete deletePolicy `cmd:"" aliases:"clear" help:"Delete a policy."`
}

type operatorPolicies struct {
	List   listOperatorPolicies `cmd:"" default:"withargs" help:"List operator policies."`
	Set    setOperatorPolicy    `cmd:"" help:"Create or replace one. It caps what arguments and policies allow, at once."`
	Delete deleteOperatorPolicy `cmd:"" aliases:"clear" help:"Delete one."`
}

// A policyKind is policies or operator policies.
type policyKind struct{ route, noun string }

var ordinaryKind, operatorKind = policyKind{"policies", "policy"}, policyKind{"operator-policies", "operator policy"}

type (
	listOperatorPolicies listPolicies
	setOperatorPolicy    setPolicy
	deleteOperatorPolicy deletePolicy
)

func (c *listOperatorPolicies) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return operatorKind.list(ctx, env, b, c.scope)
}

func (c *setOperatorPolicy) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return operatorKind.set(ctx, env, b, (*setPolicy)(c))
}

func (c *deleteOperatorPolicy) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return operatorKind.delete(ctx, env, b, (*deletePolicy)(c))
}

func showPolicy(p view.EffectivePolicy) string {
	if p.OperatorPolicy != "" {
		p.Policy += " (capped by " + p.OperatorPolicy + ")"
	}
	return strings.TrimSpace(p.Policy + " " + showTable(p.EffectivePolicyDefinition))
}

type listPolicies struct{ scope }

func (c *listPolicies) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return ordinaryKind.list(ctx, env, b, c.scope)
}

func (k policyKind) list(ctx context.Context, env *cli.Env, b *remote.Broker, c scope) error {
	return list(ctx, env, b, c.route(b, k.route), c.heading("NAME PATTERN APPLY-TO PRIORITY DEFINITION"), func(p view.Policy) []any {
		return c.cells(p.VHost, p.Name, p.Pattern, p.ApplyTo, p.Priority, showTable(p.Definition))
	})
}

type setPolicy struct {
	Name       name       `arg:""`
	Pattern    string     `arg:"" help:"A regular expression for the names that it applies to."`
	Definition definition `arg:"" help:"A JSON object, such as '{\"max-length\":1000}'."`
	ApplyTo    string     `default:"all" help:"One of all, queues, classic_queues, quorum_queues, streams and exchanges."`
	Priority   int64      `placeholder:"N" help:"Of the policies that match, the highest wins."`
	DryRun     bool       `help:"Only say what it would match, and what it would discard."`
}

// A definition is a policy's JSON object.
type definition struct{ table field.Table }

func (d *definition) UnmarshalText(text []byte) error {
	if err := json.Unmarshal(text, &d.table); err != nil {
		return fmt.Errorf(`want a JSON object in the shell's quotes, such as '{"max-length":1000}', not %.60q: %w`, text, err)
	}
	return nil
}

func (c *setPolicy) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return ordinaryKind.set(ctx, env, b, c)
}

func (k policyKind) set(ctx context.Context, env *cli.Env, b *remote.Broker, c *setPolicy) error {
	policy := view.Policy{Name: string(c.Name), Pattern: c.Pattern, ApplyTo: c.ApplyTo, Definition: c.Definition.table, Priority: c.Priority}
	if !c.DryRun {
		return done(env, b.Put(ctx, route(b, k.route, c.Name), policy), "Set %s %q.", k.noun, c.Name)
	}
	var answer view.PolicyPreview
	if err := b.Post(ctx, route(b, k.route, c.Name, "preview"), policy, &answer); err != nil {
		return err
	}
	for _, warning := range answer.Warnings {
		env.Warn("%s", warning)
	}
	warnOfLosses(env, answer.Losses)
	for _, rival := range slices.Sorted(maps.Keys(answer.Replaces)) {
		env.Warn("it would replace the policy %q on %s", rival, counted(answer.Replaces[rival], "object"))
	}
	t := cli.NewTable("KIND", "NAME", "APPLIES", "RIVAL", "OVERRIDDEN-BY")
	for _, match := range answer.Matches {
		t.Add(match.Kind, match.Name, match.Applies, match.Rival, showTable(match.Overrides))
	}
	return done(env, env.Print(answer, t), "It would match %s and %s. Nothing was changed.", counted(answer.Queues, "queue"), counted(answer.Exchanges, "exchange"))
}

type deletePolicy struct {
	Name   name `arg:""`
	DryRun bool `help:"Only say what the policies that take its place would discard."`
}

func (c *deletePolicy) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return ordinaryKind.delete(ctx, env, b, c)
}

func (k policyKind) delete(ctx context.Context, env *cli.Env, b *remote.Broker, c *deletePolicy) error {
	if !c.DryRun {
		return done(env, b.Delete(ctx, route(b, k.route, c.Name)), "Deleted %s %q.", k.noun, c.Name)
	}
	var losses view.Losses
	if err := b.Post(ctx, route(b, k.route, c.Name, "preview-delete"), struct{}{}, &losses); err != nil {
		return err
	}
	warnOfLosses(env, losses)
	t := cli.NewTable("QUEUE", "IT WOULD")
	for _, q := range losses.Queues {
		t.Add(q.Name, describeLoss(q.Loss))
	}
	return done(env, env.Print(losses, t), "It would take something from %s. Nothing was changed.", counted(losses.Affected, "queue"))
}

func warnOfLosses(env *cli.Env, losses view.Losses) {
	if losses.Affected > 0 {
		env.Warn("it would %s", describeLoss(losses.Loss))
	}
}

func describeLoss(loss view.Loss) string {
	var parts []string
	add := func(count int64, format, noun string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf(format, counted(int(count), noun)))
		}
	}
	add(loss.DeletedQueues, "delete %s", "queue")
	add(loss.Discarded, "discard %s", "message")
	add(loss.DeadLettered, "dead-letter %s", "message")
	add(loss.JournalEntries, "remove %s or their bodies", "journalled message")
	add(loss.IdleQueues, "delete %s later, unless used in time", "queue")
	add(loss.Expiring, "drop %s later, unless consumed in time", "message")
	return strings.Join(parts, "; ")
}
