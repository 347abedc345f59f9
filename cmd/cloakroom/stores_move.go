package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

const progressInterval = 5 * time.Second

type moveCommand struct {
	Data         string `env:"CLOAKROOM_DATA" default:"./cloakroom-data" help:"The stopped node's data directory."`
	From         string `env:"CLOAKROOM_MOVE_FROM" default:"local" placeholder:"URL" help:"The store that has the blobs, as for --blob-store. The default is local."`
	To           string `env:"CLOAKROOM_MOVE_TO" required:"" placeholder:"URL" help:"The store to move them to, or local. It may be the same."`
	BlobKeyFile  string `env:"CLOAKROOM_BLOB_KEY_FILE" placeholder:"FILE" help:"Read with any of these keys, and encrypt with the first."`
	Decrypt      bool   `help:"Use the keys only to read, and leave the blobs in the clear."`
	Keep         bool   `help:"Leave a copy in the old store."`
	AcceptDamage bool   `help:"Copy what can be read of a damaged pack, where the move would stop."`
}

func (c *moveCommand) Run(ctx context.Context, env *cli.Env) (err error) {
	move := blobhome.Move{Dir: c.Data, Decrypt: c.Decrypt, Keep: c.Keep, AcceptDamage: c.AcceptDamage}
	if c.BlobKeyFile != "" {
		_, move.Keys, err = readKeyFile(c.BlobKeyFile)
		if err != nil {
			return fmt.Errorf("--blob-key-file: %w", err)
		}
	} else if c.Decrypt {
		return cli.Exitf(cli.Usage, "--decrypt needs --blob-key-file")
	}
	var moved blobhome.Moved
	if err := cluster.Hold(c.Data, func() (err error) { moved, err = c.carryOut(ctx, env, move); return err }); err != nil {
		return err
	}
	if moved.Damaged > 0 {
		env.Warn("%d packs are damaged, and only what could be read of them was moved", moved.Damaged)
	}
	if moved.Kept {
		env.Warn("the packs stay in the old store too, until the move is run on the node that led last")
	}
	if moved.NewlyEncrypted {
		env.Warn("bodies that were stored inline before today are still in the clear: only a new data directory is sure to hold none")
	}
	if env.JSON {
		return env.PrintJSON(moved)
	}
	env.Done("moved %d packs; %d were there already. Start the node with the new --blob-store and --blob-key-file", moved.Copied, moved.Skipped)
	return nil
}

func (c *moveCommand) carryOut(ctx context.Context, env *cli.Env, move blobhome.Move) (_ blobhome.Moved, err error) {
	move.From, err = openStore(ctx, c.From)
	if err != nil {
		return blobhome.Moved{}, fmt.Errorf("--from: %w", err)
	} else if move.From != nil {
		defer move.From.Close()
	}
	move.To, err = openStore(ctx, c.To)
	if err != nil {
		return blobhome.Moved{}, fmt.Errorf("--to: %w", err)
	} else if move.To != nil {
		defer move.To.Close()
	}
	move.Progress = reportProgress(env)
	return move.Run(ctx)
}

// reportProgress prints lines, since a long move is as often read in a log as on a terminal.
func reportProgress(env *cli.Env) func(done, total int64) {
	var tenths int64
	printed := time.Now()
	return func(done, total int64) {
		if total > 0 && (done*10/total > tenths || time.Since(printed) > progressInterval) {
			tenths, printed = done*10/total, time.Now()
			env.Done("%d%%: %s of %s", done*100/total, humanize.IBytes(uint64(done)), humanize.IBytes(uint64(total)))
		}
	}
}
