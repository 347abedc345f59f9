package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/backup"
)

type verifyCommand struct {
	Path string `arg:"" optional:"" help:"A data directory, a backup, or - for a backup on standard input. The default is --data."`
	homeFlags
}

func (c *verifyCommand) Run(ctx context.Context, env *cli.Env) error {
	c.Data = cmp.Or(c.Path, c.Data)
	if c.Data != "-" {
		info, err := os.Stat(c.Data)
		if err != nil {
			return cli.Exit(cli.Usage, err)
		}
		if info.IsDir() {
			return c.with(ctx, func(home blobhome.Config) error { return verifyDir(ctx, env, home) })
		}
	}
	report, err := readBackupFile(ctx, env, "verify", c.Data, (*backup.Reader).Verify)
	if errors.Is(err, backup.ErrBad) {
		return cli.Exit(cli.Problems, err)
	} else if err != nil {
		return err
	}
	if err := describeBackup(env, "verified", report); err != nil {
		return err
	}
	return cli.Exit(cli.Problems, lossesOf(report))
}

func verifyDir(ctx context.Context, env *cli.Env, home blobhome.Config) error {
	bar := env.Progress("verify", 0)
	found, err := backup.VerifyDir(ctx, home, func(size int64) io.Writer {
		bar = env.Progress("verify", size)
		return lenient{bar}
	})
	_ = bar.Close() // it only clears a line
	if env.JSON && err == nil {
		err = env.PrintJSON(found)
	} else {
		for _, problem := range found.Problems {
			err = errors.Join(err, env.Println("%s", problem))
		}
	}
	switch {
	case err != nil:
		return err
	case len(found.Problems) > 0:
		return cli.Exitf(cli.Problems, "%s is damaged; problems found: %d", home.Dir, len(found.Problems))
	}
	env.Done("%s is sound: the log, %d packs, and a state with %d messages in %d queues", home.Dir, found.Packs, found.Messages, found.Queues)
	return nil
}
