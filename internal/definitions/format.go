package definitions

import (
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// The format, as RabbitMQ writes it over HTTP and with rabbitmqctl. The ignored keys include
// the statistics that tools leave in when they build a file from the API's lists.

// A Document is a definitions file. One of a single virtual host has no users, virtual hosts or permissions.
type Document struct {
	_              struct{} `ignore:"rabbitmq_version,rabbitmq_definition_format,original_cluster_name,explanation,description,metadata"`
	RabbitVersion  string   `json:"rabbit_version" form:"unread"`
	ProductName    string   `json:"product_name"`
	ProductVersion string   `json:"product_version" form:"unread"`
	OriginalVHost  string   `json:"original_vhost_name,omitempty"`

	Users            []User            `json:"users,omitzero"`
	VHosts           []VHost           `json:"vhosts,omitzero"`
	Permissions      []Permission      `json:"permissions,omitzero"`
	TopicPermissions []TopicPermission `json:"topic_permissions,omitzero"`
	Limits           field.Value       `json:"limits,omitzero"`
	Parameters       []parameter       `json:"parameters"`
	GlobalParameters []parameter       `json:"global_parameters,omitzero"`
	Policies         []Policy          `json:"policies"`
	Queues           []queue           `json:"queues"`
	Exchanges        []exchange        `json:"exchanges"`
	Bindings         []binding         `json:"bindings"`
	Schedules        []Schedule        `json:"schedules,omitempty"`
}

// A User is a user in a file, or the body that sets one.
type User struct {
	Name string `json:"name"`
	view.UserSettings
	Limits field.Table `json:"limits"`
	// Administrator is what RabbitMQ had before tags, and still reads.
	Administrator bool `json:"administrator,omitempty"`
}

// A VHost is a virtual host in a file, or the body that sets one.
type VHost struct {
	_ struct{} `ignore:"cluster_state,message_stats,messages,messages_details,messages_ready,messages_ready_details,messages_unacknowledged,messages_unacknowledged_details,messages_deferred,recv_oct,recv_oct_details,recv_cnt,send_oct,send_oct_details,send_cnt,send_pend"`

	Name string `json:"name"`
	view.VHostSettings
	Metadata metadata    `json:"metadata"`
	Limits   field.Value `json:"limits,omitzero"`

	Tracing   bool `json:"tracing,omitempty"`
	Protected bool `json:"protected_from_deletion,omitempty"`
}

type metadata struct {
	view.VHostSettings
	Protected bool `json:"protected_from_deletion,omitempty"`
}

// A Permission is a permission in a file, or the body that sets one.
type Permission struct {
	User      string `json:"user"`
	VHost     string `json:"vhost"`
	Configure string `json:"configure" form:"required"`
	Write     string `json:"write" form:"required"`
	Read      string `json:"read" form:"required"`
}

type parameter struct {
	VHost     string      `json:"vhost,omitempty"`
	Component string      `json:"component,omitempty"`
	Name      string      `json:"name"`
	Value     field.Value `json:"value"`
	// RabbitMQ has neither of these, and passes them over.
	User   string `json:"user,omitempty"`
	Paused bool   `json:"paused,omitempty"`
}

// A Policy is a policy in a file, or the body that sets one.
type Policy struct {
	VHost      string      `json:"vhost,omitempty"`
	Name       string      `json:"name"`
	Pattern    string      `json:"pattern" form:"required"`
	ApplyTo    string      `json:"apply-to"`
	Definition field.Table `json:"definition"`
	Priority   int64       `json:"priority"`
	// Operator is set by where it stands.
	Operator bool `json:"-"`
}

type queue struct {
	_     struct{} `ignore:"node,exclusive"`
	Name  string   `json:"name" form:"required"`
	VHost string   `json:"vhost,omitempty"`
	Type  string   `json:"type,omitempty"`
	declared
	// RabbitMQ has no such key, and passes it over.
	Paused bool `json:"paused,omitempty"`
}

type exchange struct {
	_        struct{} `ignore:"message_stats,user_who_performed_action"`
	Name     string   `json:"name" form:"required"`
	VHost    string   `json:"vhost,omitempty"`
	Type     string   `json:"type"`
	Internal bool     `json:"internal"`
	declared
}

// declared is what queues and exchanges share.
type declared struct {
	Durable    bool       `json:"durable"`
	AutoDelete bool       `json:"auto_delete"`
	Arguments  exactTable `json:"arguments"`
}

// SetDefaults follows RabbitMQ's import. Its PUT makes a transient one.
func (d *declared) SetDefaults() { d.Durable = true }

type binding struct {
	_               struct{}   `ignore:"properties_key"`
	Source          string     `json:"source" form:"required"`
	VHost           string     `json:"vhost,omitempty"`
	Destination     string     `json:"destination" form:"required"`
	DestinationType string     `json:"destination_type" form:"required"`
	RoutingKey      string     `json:"routing_key"`
	Arguments       exactTable `json:"arguments"`
}
