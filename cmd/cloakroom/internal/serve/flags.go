package serve

import (
	"io"
	"log/slog"

	"github.com/alecthomas/kong"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

// Command is `cloakroom serve`.
type Command struct {
	Config cli.ConfigFile `env:"CLOAKROOM_CONFIG" placeholder:"FILE" help:"A TOML file whose keys are these flags."`
	Listen listenAddress  `env:"CLOAKROOM_LISTEN" default:"127.0.0.1:5672" help:"The one port: AMQP, HTTP, console, metrics and peers."`
	Data   directory      `env:"CLOAKROOM_DATA" default:"./cloakroom-data" help:"The directory for all state."`

	MaxMessageSize positiveSize `env:"CLOAKROOM_MAX_MESSAGE_SIZE" default:"16GiB" help:"Refuse larger bodies."`
	DiskFreeLimit  positiveSize `env:"CLOAKROOM_DISK_FREE_LIMIT" placeholder:"SIZE" help:"Block publishers below this much free space. The default is 512MiB, or a quarter of a small disk."`
	MemoryLimit    memorySize   `env:"CLOAKROOM_MEMORY_LIMIT" placeholder:"SIZE" help:"Block publishers and refuse new clients from 80% of this. The default is what the cgroup or the machine allows."`
	KeepUnroutable bool         `env:"CLOAKROOM_KEEP_UNROUTABLE" help:"Keep what no exchange could route in the queue cloakroom.unroutable."`
	Definitions    string       `env:"CLOAKROOM_DEFINITIONS" placeholder:"FILE" help:"A RabbitMQ definitions export. What is missing is created at start."`

	DrainTimeout cli.Duration `env:"CLOAKROOM_DRAIN_TIMEOUT" default:"10s" help:"How long a node that is told to stop waits for its consumers to settle what they hold. With 0s it does not."`

	DefinitionsSkipUnsupported bool `env:"CLOAKROOM_DEFINITIONS_SKIP_UNSUPPORTED" help:"Leave out what this broker does not have of that file, and start."`

	InlineThreshold cli.Size         `group:"Blobs" env:"CLOAKROOM_INLINE_THRESHOLD" default:"4KiB" help:"A body of this size or more goes to the blob store."`
	BlobStore       string           `group:"Blobs" env:"CLOAKROOM_BLOB_STORE" placeholder:"URL" help:"A store that all nodes share: file:///DIR, s3://…, azblob://… or mongodb://…. By default each node keeps a copy."`
	BlobKeyFile     string           `group:"Blobs" env:"CLOAKROOM_BLOB_KEY_FILE" placeholder:"FILE" help:"Encrypt every body with a key from 'cloakroom keygen'."`
	BlobTTL         positiveDuration `group:"Blobs" name:"blob-ttl" env:"CLOAKROOM_BLOB_TTL" default:"24h" help:"How long an upload waits to be attached to a message."`
	BlobExtraTTL    cli.Duration     `group:"Blobs" name:"blob-extra-ttl" env:"CLOAKROOM_BLOB_EXTRA_TTL" default:"1m" help:"How long an attachment outlives its last message."`

	TLSCert           string    `group:"Access" name:"tls-cert" env:"CLOAKROOM_TLS_CERT" placeholder:"FILE" help:"Require TLS, with this certificate chain. A new one is used without a restart."`
	TLSKey            string    `group:"Access" name:"tls-key" env:"CLOAKROOM_TLS_KEY" placeholder:"FILE" help:"The certificate's private key."`
	TLSOptional       bool      `group:"Access" name:"tls-optional" env:"CLOAKROOM_TLS_OPTIONAL" help:"Take clients in the clear too, while they move to TLS."`
	TLSClientCA       string    `group:"Access" name:"tls-client-ca" env:"CLOAKROOM_TLS_CLIENT_CA" placeholder:"FILE" help:"Let a client log in by a certificate that one of these authorities has signed."`
	TLSClientName     *string   `group:"Access" name:"tls-client-name" env:"CLOAKROOM_TLS_CLIENT_NAME" enum:"common-name,subject,dns,email,uri" placeholder:"PART" help:"Where that certificate names its user: one of ${enum}. The default is common-name."`
	TrustedProxies    []network `group:"Access" env:"CLOAKROOM_TRUSTED_PROXIES" placeholder:"CIDR" help:"The load balancers whose PROXY protocol headers are believed."`
	AdminUser         string    `group:"Access" env:"CLOAKROOM_ADMIN_USER" placeholder:"NAME" help:"The administrator that a new broker has in place of guest."`
	AdminPassword     string    `group:"Access" env:"CLOAKROOM_ADMIN_PASSWORD" placeholder:"TEXT" help:"That user's password. Prefer the variable, since others can see a command line."`
	AdminPasswordFile string    `group:"Access" env:"CLOAKROOM_ADMIN_PASSWORD_FILE" placeholder:"FILE" help:"A file that holds that password."`

	OAuth oauthFlags `embed:""`

	Peers                []address `group:"Cluster" env:"CLOAKROOM_PEERS" placeholder:"HOST:PORT" help:"The founding nodes, this one included, or this one alone. The same list on each forms a cluster."`
	Join                 address   `group:"Cluster" env:"CLOAKROOM_JOIN" placeholder:"HOST:PORT" help:"Join the running cluster of this member."`
	Advertise            address   `group:"Cluster" env:"CLOAKROOM_ADVERTISE" placeholder:"HOST:PORT" help:"Where peers reach this node, if not at --listen."`
	ClusterSecretFile    string    `group:"Cluster" env:"CLOAKROOM_CLUSTER_SECRET_FILE" placeholder:"FILE" help:"The secret that all members share. With it, a node that has no data needs --peers or --join."`
	OldClusterSecretFile string    `group:"Cluster" env:"CLOAKROOM_OLD_CLUSTER_SECRET_FILE" placeholder:"FILE" help:"The secret that is being replaced. The node works with peers that have either."`

	LogFormat string `group:"Logs" env:"CLOAKROOM_LOG_FORMAT" enum:"text,json" default:"text" help:"One of ${enum}."`
	LogLevel  string `group:"Logs" env:"CLOAKROOM_LOG_LEVEL" enum:"debug,info,warn,error" default:"info" help:"One of ${enum}."`

	strayVariables []string
}

// BeforeResolve is kong's hook.
func (c *Command) BeforeResolve(parsed *kong.Context) error {
	c.strayVariables = cli.StrayVariables(parsed.Model)
	return cli.LoadConfig(parsed)
}

func (c *Command) logger(w io.Writer) *slog.Logger {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	options := &slog.HandlerOptions{Level: levels[c.LogLevel]}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
