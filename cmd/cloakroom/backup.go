package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/backup"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

type backupCommands struct {
	Backup  backupCommand  `cmd:"" help:"Save a live broker's definitions, messages, journals and blobs in one file."`
	Restore restoreCommand `cmd:"" help:"Make a new data directory from a backup."`
	Verify  verifyCommand  `cmd:"" help:"Check a stopped node's data directory, or a backup."`
}

type backupCommand struct {
	File  string `arg:"" help:"The file to write, or - for standard output."`
	Force bool   `help:"Replace the file if it exists, once the new backup is whole."`
}

func (c *backupCommand) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var report backup.Report
	fetch := func(to io.Writer) (err error) {
		report, err = fetchBackup(ctx, env, b, to)
		return err
	}
	var err error
	switch info, absent := os.Stat(c.File); {
	case c.File == "-" && (cli.IsTerminal(env.Stdout) || env.JSON):
		return cli.Exitf(cli.Usage, "a backup on standard output needs a pipe or a file there, and no --json")
	case c.File == "-":
		err = fetch(env.Stdout)
	case absent == nil && !info.Mode().IsRegular():
		return cli.Exitf(cli.Usage, "%s is not a file: name one, or - for standard output", c.File)
	case absent == nil && info.Size() > 0 && !c.Force:
		return cli.Exitf(cli.Usage, "%s exists: choose another name, or add --force", c.File)
	default:
		err = writeWhole(c.File, fetch)
	}
	if err != nil {
		return err
	}
	if err := describeBackup(env, "saved", report); err != nil {
		return err
	}
	return cli.Exit(cli.Problems, lossesOf(report))
}

// fetchBackup verifies the backup as it passes.
func fetchBackup(ctx context.Context, env *cli.Env, b *remote.Broker, to io.Writer) (backup.Report, error) {
	response, err := b.Stream(ctx, http.MethodGet, rest.Path("backup"), rest.Content{})
	if err != nil {
		return backup.Report{}, err
	}
	defer response.Body.Close()
	return readBackup(env, "backup", io.TeeReader(response.Body, to), (*backup.Reader).Verify)
}

// readBackup shows the progress of use through a backup.
func readBackup(env *cli.Env, label string, from io.Reader, use func(*backup.Reader) (backup.Report, error)) (backup.Report, error) {
	counter := &lenient{io.Discard} // until the size is known
	reader, err := backup.NewReader(io.TeeReader(from, counter))
	if err != nil {
		return backup.Report{}, err
	}
	bar := env.Progress(label, reader.Bytes)
	defer bar.Close()
	counter.bar = bar
	return use(reader)
}

// lenient lets a bar be passed the size that it was told, which is an estimate.
type lenient struct{ bar io.Writer }

func (l lenient) Write(p []byte) (int, error) {
	_, _ = l.bar.Write(p)
	return len(p), nil
}

// writeWhole makes a file that only its owner can read, and that appears only once it is durable.
func writeWhole(path string, fill func(io.Writer) error) (err error) {
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return cli.Exit(cli.Usage, err)
	}
	if err = fill(partial); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err == nil {
		err = durable.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return durable.SyncDir(filepath.Dir(path))
}

func describeBackup(env *cli.Env, verb string, r backup.Report) error {
	if env.JSON {
		return env.PrintJSON(r)
	}
	env.Done("%s a backup of cluster %s as of %s: about %s, with %d packs", verb, r.Cluster, r.TakenAt.Format("2006-01-02 15:04:05 MST"), cli.Size(r.Bytes), r.Packs)
	return nil
}

func lossesOf(r backup.Report) error {
	if r.Summary == (backup.Summary{}) {
		return nil
	}
	return fmt.Errorf("the backup can be restored, but the broker had %d damaged and %d missing packs: the messages that need them will be parked", r.Damaged, r.Missing)
}
