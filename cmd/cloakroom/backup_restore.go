package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/backup"
)

// homeFlags are those of `serve` that say where a node's data is.
type homeFlags struct {
	Data        string `env:"CLOAKROOM_DATA" default:"./cloakroom-data" help:"The data directory."`
	BlobStore   string `env:"CLOAKROOM_BLOB_STORE" placeholder:"URL" help:"The shared blob store, as for serve."`
	BlobKeyFile string `env:"CLOAKROOM_BLOB_KEY_FILE" placeholder:"FILE" help:"The keys of the blobs, as for serve."`
}

func (f homeFlags) with(ctx context.Context, use func(blobhome.Config) error) (err error) {
	if f.Data == "" {
		return cli.Exitf(cli.Usage, "--data is empty: want a directory")
	}
	home := blobhome.Config{Dir: f.Data}
	if f.BlobKeyFile != "" {
		_, home.Keys, err = readKeyFile(f.BlobKeyFile)
		if err != nil {
			return fmt.Errorf("--blob-key-file: %w", err)
		}
	}
	home.Shared, err = openStore(ctx, f.BlobStore)
	if err != nil {
		return fmt.Errorf("--blob-store: %w", err)
	} else if home.Shared != nil {
		defer home.Shared.Close()
	}
	return use(home)
}

type restoreCommand struct {
	File string `arg:"" help:"The backup, or - for standard input."`
	homeFlags
}

func (c *restoreCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.with(ctx, func(home blobhome.Config) error {
		report, err := readBackupFile(ctx, env, "restore", c.File, func(r *backup.Reader) (backup.Report, error) { return r.Restore(ctx, home) })
		if errors.Is(err, backup.ErrBad) || errors.Is(err, backup.ErrNotEmpty) {
			err = cli.Exit(cli.Usage, err)
		}
		if err != nil {
			return err
		}
		if losses := lossesOf(report); losses != nil {
			env.Warn("%v", losses)
		}
		if err := describeBackup(env, "restored", report); err != nil {
			return err
		}
		next := "cloakroom serve --data " + c.Data
		if home.Shared != nil {
			next += ", with the same --blob-store"
		}
		if len(report.Keys) > 0 {
			next += ", with a --blob-key-file that has key " + strings.Join(report.Keys, " and ")
		}
		env.Done("start it with: %s", next)
		return nil
	})
}

func readBackupFile(ctx context.Context, env *cli.Env, label, path string, use func(*backup.Reader) (backup.Report, error)) (backup.Report, error) {
	from := env.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return backup.Report{}, cli.Exit(cli.Usage, err)
		}
		defer file.Close()
		from = file
	}
	// A pipe of our own lets a signal end a read that would never return.
	interruptible, feed := io.Pipe()
	defer interruptible.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(context.Cause(ctx)) })()
	go func() { // it ends with its next write, or with the process
		_, err := io.Copy(feed, from)
		feed.CloseWithError(err)
	}()
	return readBackup(env, label, interruptible, use)
}
