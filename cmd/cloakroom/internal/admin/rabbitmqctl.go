package admin

import (
	"context"
	"reflect"

	"github.com/alecthomas/kong"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// rabbitmqctl holds that program's verbs, with its arguments. They would double the help, so it only
// mentions them.
type rabbitmqctl struct {
	ClusterStatus status       `cmd:"" hidden:"" name:"cluster_status"`
	AwaitStartup  awaitStartup `cmd:"" hidden:"" name:"await_startup"`

	AddUser        addUser       `cmd:"" hidden:"" name:"add_user"`
	DeleteUser     deleteUser    `cmd:"" hidden:"" name:"delete_user"`
	ChangePassword setPassword   `cmd:"" hidden:"" name:"change_password"`
	ClearPassword  clearPassword `cmd:"" hidden:"" name:"clear_password"`
	SetUserTags    setTags       `cmd:"" hidden:"" name:"set_user_tags"`
	Authenticate   authenticate  `cmd:"" hidden:"" name:"authenticate_user"`

	AddVHost         addVHost          `cmd:"" hidden:"" name:"add_vhost"`
	DeleteVHost      deleteVHost       `cmd:"" hidden:"" name:"delete_vhost"`
	SetPermissions   setPermissions    `cmd:"" hidden:"" name:"set_permissions"`
	ClearPermissions deletePermissions `cmd:"" hidden:"" name:"clear_permissions"`
	SetPolicy        setPolicy         `cmd:"" hidden:"" name:"set_policy"`
	ClearPolicy      deletePolicy      `cmd:"" hidden:"" name:"clear_policy"`

	SetParameter          setParameter    `cmd:"" hidden:"" name:"set_parameter"`
	ClearParameter        deleteParameter `cmd:"" hidden:"" name:"clear_parameter"`
	ListParameters        listParameters  `cmd:"" hidden:"" name:"list_parameters"`
	ShovelStatus          linkStatus      `cmd:"" hidden:"" name:"shovel_status"`
	FederationStatus      linkStatus      `cmd:"" hidden:"" name:"federation_status"`
	RestartShovel         restartLink     `cmd:"" hidden:"" name:"restart_shovel"`
	RestartFederationLink restartLink     `cmd:"" hidden:"" name:"restart_federation_link"`
	DeleteShovel          deleteShovel    `cmd:"" hidden:"" name:"delete_shovel"`

	PurgeQueue        purgeQueue        `cmd:"" hidden:"" name:"purge_queue"`
	DeleteQueue       deleteQueue       `cmd:"" hidden:"" name:"delete_queue"`
	CloseConnection   closeConnection   `cmd:"" hidden:"" name:"close_connection"`
	ExportDefinitions exportDefinitions `cmd:"" hidden:"" name:"export_definitions"`
	ImportDefinitions importDefinitions `cmd:"" hidden:"" name:"import_definitions"`

	ListQueues          columnList      `cmd:"" hidden:"" name:"list_queues"`
	ListExchanges       columnList      `cmd:"" hidden:"" name:"list_exchanges"`
	ListBindings        columnList      `cmd:"" hidden:"" name:"list_bindings"`
	ListConnections     columnList      `cmd:"" hidden:"" name:"list_connections"`
	ListChannels        columnList      `cmd:"" hidden:"" name:"list_channels"`
	ListConsumers       columnList      `cmd:"" hidden:"" name:"list_consumers"`
	ListUsers           columnList      `cmd:"" hidden:"" name:"list_users"`
	ListVHosts          columnList      `cmd:"" hidden:"" name:"list_vhosts"`
	ListPermissions     columnList      `cmd:"" hidden:"" name:"list_permissions"`
	ListPolicies        columnList      `cmd:"" hidden:"" name:"list_policies"`
	ListUserPermissions userPermissions `cmd:"" hidden:"" name:"list_user_permissions"`

	topicVerbs
}

// listings are the list_ verbs. A %s in a path stands for the virtual host.
var listings = map[string]listing{
	"list_queues":    {"queues/%s", reflect.TypeFor[view.Queue](), "name messages", nil},
	"list_exchanges": {"exchanges/%s", reflect.TypeFor[view.Exchange](), "name type", nil},
	"list_bindings": {"bindings/%s", reflect.TypeFor[view.Binding](), "source_name source_kind destination_name destination_kind routing_key arguments",
		map[string]string{"source_name": "source", "source_kind": "=exchange", "destination_name": "destination", "destination_kind": "destination_type"}},
	"list_connections": {"connections", reflect.TypeFor[view.Connection](), "user peer_host peer_port state", map[string]string{"pid": "name"}},
	"list_channels": {"channels", reflect.TypeFor[view.Channel](), "pid user consumer_count messages_unacknowledged",
		map[string]string{"pid": "name", "connection": "connection_details.name"}},
	"list_consumers": {"consumers/%s", reflect.TypeFor[view.Consumer](), "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
		map[string]string{"queue_name": "queue.name", "channel_pid": "channel_details.name"}},
	"list_users":       {"users", reflect.TypeFor[view.User](), "user tags", map[string]string{"user": "name"}},
	"list_vhosts":      {"vhosts", reflect.TypeFor[view.VHost](), "name", nil},
	"list_permissions": {"vhosts/%s/permissions", reflect.TypeFor[view.Permission](), "user configure write read", nil},
	"list_policies":    {"policies/%s", reflect.TypeFor[view.Policy](), "vhost name pattern apply-to definition priority", nil},

	"list_topic_permissions": {"vhosts/%s/topic-permissions", reflect.TypeFor[view.TopicPermission](), "user exchange write read", nil},
	"list_operator_policies": {"operator-policies/%s", reflect.TypeFor[view.Policy](), "vhost name pattern apply-to definition priority", nil},
}

type columnList struct {
	Columns []string `arg:"" optional:"" name:"column"`
	formatter
}

func (c *columnList) Run(ctx context.Context, env *cli.Env, b *remote.Broker, parsed *kong.Context) error {
	return listings[parsed.Selected().Name].print(ctx, env, b, b.VHost, c.Columns, c.formatter)
}

type userPermissions struct {
	User name `arg:""`
	formatter
}

func (c *userPermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	l := listing{"users/%s/permissions", reflect.TypeFor[view.Permission](), "vhost configure write read", nil}
	return l.print(ctx, env, b, string(c.User), nil, c.formatter)
}

type authenticate struct{ Login }

func (c *authenticate) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	password, err := c.ReadPassword(env)
	if err != nil {
		return err
	}
	b.User, b.Password, b.TokenSource = string(c.User), *password, nil
	return done(env, drain.Login(ctx, b), "The password of user %q is right.", c.User)
}
