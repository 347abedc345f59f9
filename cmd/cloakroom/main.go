// Cloakroom is the broker's daemon, and the commands that manage it. Run `cloakroom --help`.
package main

import (
	"os"
	"runtime/debug"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/serve"
)

// grammar is the whole command line, in the order of its help.
type grammar struct {
	remote.Flags
	cli.Env

	Serve          serve.Command `cmd:"" group:"Run" help:"Run the broker."`
	demoCommands   `group:"Run"`
	admin.Commands `group:"Manage"`
	Blobs          struct {
		admin.Blobs
		blobCommands
	} `cmd:"" group:"Manage" help:"Upload, download and count blobs."`
	clusterCommands `group:"Maintain"`
	backupCommands  `group:"Maintain"`
	RestoreAdmin    restoreAdminCommand `cmd:"" group:"Maintain" help:"Give a user a new password and the administrator tag, through a stopped node's data directory."`
	storeCommands   `group:"Maintain"`
	benchCommands   `group:"Maintain"`
	Version         versionCommand `cmd:"" group:"Shell" help:"Print the version."`
	Completion      cli.Completion `cmd:"" group:"Shell" help:"Print a shell's completion script."`
}

// ProvideStoreOpener is called by kong for `serve`.
func (*grammar) ProvideStoreOpener() (serve.StoreOpener, error) { return openStore, nil }

func main() {
	// A panic or a fatal error would exit with 2, which is cli.Usage, and a supervisor would leave the node down.
	// With this the process ends by SIGABRT.
	debug.SetTraceback("crash")
	os.Exit(cli.Main(new(grammar)))
}
