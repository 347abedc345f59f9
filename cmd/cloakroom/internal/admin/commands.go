package admin

// Commands are the top-level commands of this package, in the order of the help.
type Commands struct {
	Status   status   `cmd:"" group:"Watch" help:"Sum up the broker and its cluster."`
	Ping     ping     `cmd:"" group:"Watch" help:"Succeed if a leader is serving. It needs no login."`
	Check    check    `cmd:"" group:"Watch" help:"List holes in the topology, stuck messages and alarms."`
	Find     find     `cmd:"" group:"Watch" help:"Search queues, journals and discards for a message id."`
	Discards discards `cmd:"" group:"Watch" help:"List the messages that were lately discarded, and why."`
	Explain  explain  `cmd:"" group:"Watch" help:"Show where a message would go, without publishing it."`

	Publish publish  `cmd:"" group:"Messages" help:"Publish from an argument, a file or a pipe."`
	Consume consume  `cmd:"" group:"Messages" help:"Take messages out of a queue, into a pipe or files."`
	Move    move     `cmd:"" group:"Messages" help:"Drain another broker's queue into this one."`
	Journal journals `cmd:"" group:"Messages" aliases:"journals" help:"Follow, peek at, replay and purge what was consumed."`

	Queues      queues           `cmd:"" aliases:"queue" help:"List, declare, browse, purge and redrive queues."`
	Exchanges   exchanges        `cmd:"" aliases:"exchange" help:"List, declare and delete exchanges."`
	Bindings    bindings         `cmd:"" aliases:"binding" help:"List, add and delete bindings."`
	Policies    policies         `cmd:"" aliases:"policy" help:"List, set and delete policies."`
	Schedules   schedules        `cmd:"" aliases:"schedule" help:"List, set, pause and delete messages that are published at set times."`
	Links       links            `cmd:"" aliases:"link" help:"List, set, pause and delete shovels and federation."`
	Users       users            `cmd:"" aliases:"user" help:"List, add, change and delete users."`
	Permissions permissions      `cmd:"" aliases:"permission" help:"List, set and delete permissions."`
	Topics      topicPermissions `cmd:"" name:"topic-permissions" help:"List, set and delete permissions for routing keys."`
	VHosts      vhosts           `cmd:"" name:"vhosts" aliases:"vhost" help:"List, add and delete virtual hosts."`
	Connections connections      `cmd:"" aliases:"connection" help:"List and close connections, and list consumers."`
	Definitions definitions      `cmd:"" help:"Export and import everything but the messages."`

	Limits           limits           `cmd:"" aliases:"limit,usage" help:"Show usage, and set the limits of virtual hosts and users."`
	OperatorPolicies operatorPolicies `cmd:"" aliases:"operator-policy" help:"List, set and delete the policies that cap all others."`
	Uploads          uploads          `cmd:"" aliases:"upload" help:"List and delete the uploads of a virtual host."`

	rabbitmqctl
	limitVerbs
}
