package admin

import (
	"context"
	"reflect"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type topicPermissions struct {
	List   listTopicPermissions   `cmd:"" default:"withargs" help:"List who may use which routing keys."`
	Set    setTopicPermissions    `cmd:"" help:"Hold a user to some routing keys on a topic exchange."`
	Delete deleteTopicPermissions `cmd:"" aliases:"clear" help:"Let a user use every routing key again."`
}

type listTopicPermissions struct{ scope }

func (c *listTopicPermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.nested(b, "topic-permissions"), c.heading("USER EXCHANGE WRITE READ"), func(p view.TopicPermission) []any {
		return c.cells(p.VHost, p.User, p.Exchange, p.Write, p.Read)
	})
}

type setTopicPermissions struct {
	User     name   `arg:""`
	Exchange name   `arg:""`
	Write    string `arg:"" help:"A regular expression for the keys that the user may publish with. It may hold {username} and {vhost}."`
	Read     string `arg:"" help:"The same, to bind with."`
}

func (c *setTopicPermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	permission := view.TopicPermission{User: string(c.User), VHost: b.VHost, Exchange: string(c.Exchange), Write: c.Write, Read: c.Read}
	return done(env, b.Put(ctx, route(b, "topic-permissions", c.User), permission),
		"Set the topic permission of user %q on exchange %q in virtual host %q.", c.User, c.Exchange, b.VHost)
}

type deleteTopicPermissions struct {
	User     name `arg:""`
	Exchange name `arg:"" optional:"" help:"The default is all of them."`
}

func (c *deleteTopicPermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	if c.Exchange == "" {
		return done(env, b.Delete(ctx, route(b, "topic-permissions", c.User)), "Deleted the topic permissions of user %q in virtual host %q.", c.User, b.VHost)
	}
	return done(env, b.Delete(ctx, route(b, "topic-permissions", c.User, c.Exchange)),
		"User %q now has no topic permission on exchange %q in virtual host %q.", c.User, c.Exchange, b.VHost)
}

// topicVerbs are those of rabbitmqctl.
type topicVerbs struct {
	SetTopics      setTopicPermissions    `cmd:"" hidden:"" name:"set_topic_permissions"`
	ClearTopics    deleteTopicPermissions `cmd:"" hidden:"" name:"clear_topic_permissions"`
	ListTopics     columnList             `cmd:"" hidden:"" name:"list_topic_permissions"`
	ListUserTopics userTopicPermissions   `cmd:"" hidden:"" name:"list_user_topic_permissions"`
}

type userTopicPermissions struct {
	User name `arg:""`
	formatter
}

func (c *userTopicPermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	l := listing{"users/%s/topic-permissions", reflect.TypeFor[view.TopicPermission](), "vhost exchange write read", nil}
	return l.print(ctx, env, b, string(c.User), nil, c.formatter)
}
