package admin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Blobs are the subcommands of `blobs` that need a running broker.
type Blobs struct {
	Put    putBlob    `cmd:"" help:"Upload a file or a pipe, and print its claim."`
	Get    getBlob    `cmd:"" help:"Download a blob."`
	Delete deleteBlob `cmd:"" help:"Free an upload that has no --ttl, and that no message has named."`
	Usage  blobUsage  `cmd:"" help:"Measure the blob store."`
}

type putBlob struct {
	File string        `arg:"" optional:"" help:"Without it, standard input is read."`
	TTL  *cli.Duration `name:"ttl" placeholder:"DURATION" help:"Keep it for at least this long."`
}

func (c *putBlob) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	file, size, err := env.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	path := route(b, "blobs")
	if c.TTL != nil {
		path += fmt.Sprintf("?ttl=%dms", c.TTL.Std().Milliseconds())
	}
	progress := env.Progress("uploading", size)
	var blob view.Blob
	err = b.Upload(ctx, path, rest.Bytes(io.TeeReader(file, progress), size), &blob)
	_ = progress.Close()
	if err != nil {
		return err
	}
	if env.JSON {
		return env.PrintJSON(blob)
	}
	return env.Println("%s", blob.Claim)
}

type getBlob struct {
	Claim  name   `arg:""`
	Output string `short:"o" placeholder:"FILE" help:"Write to this file, whole or not at all, and not to standard output."`
}

func (c *getBlob) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	response, err := b.Stream(ctx, http.MethodGet, route(b, "blobs", c.Claim), rest.Content{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	download := func(w io.Writer) error {
		return copyBody(env, w, response.ContentLength, func(w io.Writer) (int64, error) { return io.Copy(w, response.Body) })
	}
	if c.Output == "" || c.Output == "-" {
		return download(env.Stdout)
	}
	return cli.WriteFile(c.Output, 0o666, download)
}

type deleteBlob struct {
	Claim name `arg:""`
}

func (c *deleteBlob) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, route(b, "blobs", c.Claim)), "Deleted blob %q.", c.Claim)
}

type blobUsage struct{}

func (blobUsage) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var usage view.BlobUsage
	if err := b.Get(ctx, rest.Path("blobs"), &usage); err != nil {
		return err
	}
	t := cli.NewTable("BLOBS", "SIZE", "PACKS", "STORED")
	t.Add(usage.Blobs, cli.Size(usage.Bytes), usage.Packs, cli.Size(usage.StoredBytes))
	return env.Print(usage, t)
}

// copyBody has write send a body to w: escaped if that is a terminal, and else with a progress bar.
func copyBody(env *cli.Env, w io.Writer, size int64, write func(io.Writer) (int64, error)) error {
	if cli.IsTerminal(w) {
		screen := cli.Screen(w)
		_, err := write(screen)
		return cmp.Or(err, screen.Close())
	}
	progress := env.Progress("downloading", size)
	defer progress.Close()
	_, err := write(io.MultiWriter(w, progress))
	return err
}
