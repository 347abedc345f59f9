package state

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A User may log in.
type User struct {
	Name string `cbor:"1,keyasint"`
	// PasswordHash is in the form that Algorithm names. It is empty if no password works.
	PasswordHash string   `cbor:"2,keyasint"`
	Algorithm    string   `cbor:"3,keyasint"`
	Tags         []string `cbor:"4,keyasint"`
}

// A VHostDef defines a virtual host.
type VHostDef struct {
	Name             string   `cbor:"1,keyasint"`
	Description      string   `cbor:"2,keyasint"`
	Tags             []string `cbor:"3,keyasint"`
	DefaultQueueType string   `cbor:"4,keyasint"`
}

// A VHost is a virtual host with all that is in it. Nothing in it refers to another.
type VHost struct {
	VHostDef `cbor:"1,keyasint"`
	ID       uint64 `cbor:"2,keyasint"`

	Permissions map[string]*Permission `cbor:"-"` // by user
	Topics      TopicPermissions       `cbor:"-"`
	Policies    map[string]*Policy     `cbor:"-"`
	Exchanges   map[string]*Exchange   `cbor:"-"`
	Queues      map[string]*Queue      `cbor:"-"`
	Journals    map[string]*Journal    `cbor:"-"` // by the name of the queue
	Schedules   map[string]*Schedule   `cbor:"-"`
	Graph       *exchange.Graph        `cbor:"-"`

	Parameters map[ParameterName]*Parameter `cbor:"-"`

	OperatorPolicies map[string]*Policy `cbor:"-"`
	Limits           Limits             `cbor:"-"`

	usage    Usage                               // without what Machine.Usage adds
	discards *simplelru.LRU[Source, *DiscardLog] // nil until there is one
}

// A Permission holds the patterns of the names that a user may use in a virtual host.
type Permission struct {
	VHost     string `cbor:"1,keyasint"`
	User      string `cbor:"2,keyasint"`
	Configure string `cbor:"3,keyasint"`
	Write     string `cbor:"4,keyasint"`
	Read      string `cbor:"5,keyasint"`
}

// A Policy gives settings to the queues and exchanges whose names match.
type Policy struct {
	VHost      string      `cbor:"1,keyasint"`
	Name       string      `cbor:"2,keyasint"`
	Pattern    string      `cbor:"3,keyasint"`
	ApplyTo    string      `cbor:"4,keyasint"`
	Priority   int64       `cbor:"5,keyasint"`
	Definition field.Table `cbor:"6,keyasint"`
	// Operator marks one that caps what the others and a queue's arguments allow. It is from level 2 on.
	Operator bool `cbor:"7,keyasint,omitempty"`
}

// DelayedType is the exchange type that heeds x-delay. Its argument DelayedTypeArgument says how it routes.
const (
	DelayedType         = "x-delayed-message"
	DelayedTypeArgument = "x-delayed-type"
)

// An Exchange is an exchange as it was declared.
type Exchange struct {
	VHost      string      `cbor:"1,keyasint"`
	Name       string      `cbor:"2,keyasint"`
	Type       string      `cbor:"3,keyasint"`
	Durable    bool        `cbor:"4,keyasint"`
	AutoDelete bool        `cbor:"5,keyasint"`
	Internal   bool        `cbor:"6,keyasint"`
	Arguments  field.Table `cbor:"7,keyasint"`
}

// Kind returns the rule by which x routes.
func (x *Exchange) Kind() exchange.Kind {
	if x.Type != DelayedType {
		return exchange.Kind(x.Type)
	}
	v, _ := x.Arguments.Get(DelayedTypeArgument)
	kind, _ := v.Text()
	return exchange.Kind(kind)
}

// The arguments that say what a consistent-hash exchange hashes, if not the routing key.
const (
	HashHeaderArgument   = "hash-header"
	HashPropertyArgument = "hash-property"
)

func (x *Exchange) hashBy() (by exchange.HashBy) {
	header, _ := x.Arguments.Get(HashHeaderArgument)
	property, _ := x.Arguments.Get(HashPropertyArgument)
	by.Header, _ = header.Text()
	by.Property, _ = property.Text()
	return by
}

// builtinExchanges are in every virtual host. They are not stored.
func builtinExchanges(vhost string) []Exchange {
	return []Exchange{
		{VHost: vhost, Name: "", Type: "direct", Durable: true},
		{VHost: vhost, Name: "amq.direct", Type: "direct", Durable: true},
		{VHost: vhost, Name: "amq.fanout", Type: "fanout", Durable: true},
		{VHost: vhost, Name: "amq.topic", Type: "topic", Durable: true},
		{VHost: vhost, Name: "amq.headers", Type: "headers", Durable: true},
		{VHost: vhost, Name: "amq.match", Type: "headers", Durable: true},
	}
}

var builtins = builtinExchanges("")

// Builtin returns the exchange of this name that every virtual host has, or nil.
func Builtin(name string) *Exchange {
	if i := slices.IndexFunc(builtins, func(x Exchange) bool { return x.Name == name }); i >= 0 {
		return &builtins[i]
	}
	return nil
}

// BuiltinNames returns the names of the exchanges that every virtual host has.
func BuiltinNames() []string {
	names := make([]string, len(builtins))
	for i, x := range builtins {
		names[i] = x.Name
	}
	return names
}

// A QueueDef is a queue as it was declared.
type QueueDef struct {
	VHost      string      `cbor:"1,keyasint"`
	Name       string      `cbor:"2,keyasint"`
	Durable    bool        `cbor:"3,keyasint"`
	AutoDelete bool        `cbor:"4,keyasint"`
	Arguments  field.Table `cbor:"5,keyasint"`
	// Owner is the session to which the queue is exclusive, or 0. See OwnerID.
	Owner uint64 `cbor:"6,keyasint"`
	// Parking means that the broker made the queue, to keep messages that have nowhere else to go.
	Parking bool `cbor:"7,keyasint"`
	// Pause has a Define pause the queue, even one that exists. It is from level 2 on, and is not kept: see PausedAt.
	Pause bool `cbor:"8,keyasint,omitempty"`
}

// A Queue is a definition with the summary of its messages.
type Queue struct {
	QueueDef `cbor:"1,keyasint"`
	ID       uint64        `cbor:"2,keyasint"`
	Messages queue.Summary `cbor:"3,keyasint"`
	// Offered is a sequence number above which no message has ever been delivered. It is how a new
	// leader knows which ones to flag as redelivered.
	Offered uint64 `cbor:"4,keyasint"`
	// Deduplicates means that it has remembered a message id. Other queues are spared the lookups.
	Deduplicates bool `cbor:"5,keyasint,omitempty"`
	// HadConsumer is kept only for auto-delete queues, which stay until they have had one.
	HadConsumer bool `cbor:"6,keyasint,omitempty"`
	// Record says which of those messages really have been, and who may hold them. It is nil at level 1.
	Record *queue.Record `cbor:"7,keyasint,omitempty"`
	// PausedAt is when its deliveries were stopped, or 0 while they go on.
	PausedAt int64 `cbor:"20,keyasint,omitempty"`
	// Stream means that its messages go into its journal, where offset 0 follows the lookup id StreamBase.
	Stream     bool   `cbor:"21,keyasint,omitempty"`
	StreamBase uint64 `cbor:"22,keyasint,omitempty"`
	// MessageIDs counts those that it has a record of, from level 2 on.
	MessageIDs int64 `cbor:"23,keyasint,omitempty"`

	changed bool // since the last checkpoint
	event   int  // its place in the entry's Events.Queues, from 1, or 0
	host    *VHost
	counted int64 // in the usage of its host
}

// A Journal is the summary of the journal that goes by a queue's name. It exists once it is used.
type Journal struct {
	VHost   string          `cbor:"1,keyasint"`
	Queue   string          `cbor:"2,keyasint"`
	Entries journal.Summary `cbor:"3,keyasint"`

	changed bool // since the last checkpoint
	// In the usage of its virtual host.
	counted        int64
	countedCursors int
}

// A Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	VHost       string      `cbor:"1,keyasint"`
	Source      string      `cbor:"2,keyasint"`
	Destination string      `cbor:"3,keyasint"`
	ToExchange  bool        `cbor:"4,keyasint"`
	Key         string      `cbor:"5,keyasint"`
	Arguments   field.Table `cbor:"6,keyasint"`
}

// Edge returns b as the routing graph holds it. The rules for headers are RabbitMQ's.
func (b *Binding) Edge() exchange.Binding {
	edge := exchange.Binding{
		Source: b.Source, Destination: b.Destination, ToExchange: b.ToExchange, Key: b.Key,
		Identity: b.Arguments.Canonical(), Arguments: b.Arguments,
	}
	v, _ := b.Arguments.Get("x-match")
	match, _ := v.Text()
	edge.MatchAny = strings.HasPrefix(match, "any")
	for raw, v := range b.Arguments.All() {
		name := string(raw)
		if !strings.HasPrefix(name, "x-") || name != "x-match" && strings.HasSuffix(match, "-with-x") {
			edge.Headers = append(edge.Headers, exchange.Header{Name: name, Value: v.Canonical(), AnyValue: v.Type == field.TypeVoid})
		}
	}
	return edge
}

// Binding is the reverse of Edge.
func (v *VHost) Binding(b exchange.Binding) Binding {
	return Binding{VHost: v.Name, Source: b.Source, Destination: b.Destination, ToExchange: b.ToExchange, Key: b.Key, Arguments: b.Arguments}
}

// bindingKey is a hash, because a binding's arguments can be longer than a key may be.
func bindingKey(vhost string, b exchange.Binding) []byte {
	sum := sha256.Sum256(nameKey(tableBinding, vhost, b.Source, b.Destination, fmt.Sprint(b.ToExchange), b.Key, b.Identity))
	return append([]byte{tableBinding}, sum[:]...)
}

// ClusterNameSetting is the Setting that holds the name which an administrator has given the cluster.
const ClusterNameSetting = "cluster_name"

// A Setting is a fact about the whole cluster, such as which blob store it uses.
type Setting struct {
	Name  string `cbor:"1,keyasint"`
	Value string `cbor:"2,keyasint"`
}
