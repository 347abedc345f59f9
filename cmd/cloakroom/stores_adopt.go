package main

import (
	"context"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

type adoptCommand struct {
	Data      string `env:"CLOAKROOM_DATA" default:"./cloakroom-data" help:"The stopped node's data directory."`
	BlobStore string `env:"CLOAKROOM_BLOB_STORE" required:"" placeholder:"URL" help:"The shared blob store, as for serve."`
	Yes       bool   `help:"Accept that the bodies which only the other copy knows will be deleted."`
}

func (c *adoptCommand) Run(ctx context.Context, env *cli.Env) error {
	if !c.Yes {
		return cli.Exitf(cli.Usage, "the bodies that only the other copy knows will be deleted, and it will no longer start: "+
			"take a backup of it if you can, stop it, and add --yes")
	}
	return homeFlags{Data: c.Data, BlobStore: c.BlobStore}.with(ctx, func(home blobhome.Config) error {
		if err := cluster.Hold(c.Data, func() error { return blobhome.Adopt(ctx, home) }); err != nil {
			return fmt.Errorf("adopt the blob store: %w", err)
		}
		env.Done("%s can now start with this store. In a cluster, run this on each node first", c.Data)
		return nil
	})
}
