package admin

import (
	"context"
	"fmt"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type uploads struct {
	List   listUploads  `cmd:"" default:"1" help:"List the blobs that no message names, or that have a time to live."`
	Delete deleteUpload `cmd:"" help:"Delete one that no message names, whatever its time to live."`
	Purge  purgeUploads `cmd:"" help:"Delete all that no message names."`
}

type listUploads struct{}

func (listUploads) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	const pageSize = 10_000
	all := []view.Upload{}
	for after, more := "", true; more; {
		var page []view.Upload
		if err := b.Get(ctx, rest.Path("vhosts", b.VHost, "uploads")+fmt.Sprintf("?limit=%d&after=%s", pageSize, after), &page); err != nil {
			return err
		}
		all, more = append(all, page...), len(page) == pageSize
		if more {
			after = page[pageSize-1].Claim
		}
	}
	return printList(env, all, "CLAIM SIZE KEPT-UNTIL IN-USE", func(u view.Upload) []any {
		return []any{u.Claim, cli.Size(u.Size), moment(u.KeepUntil), u.InUse}
	})
}

type deleteUpload struct {
	Claim name `arg:""`
}

func (c *deleteUpload) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, rest.Path("vhosts", b.VHost, "uploads", string(c.Claim))), "Deleted upload %q.", c.Claim)
}

type purgeUploads struct{}

func (purgeUploads) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var freed view.Freed
	if err := b.Call(ctx, http.MethodDelete, rest.Path("vhosts", b.VHost, "uploads"), nil, &freed); err != nil {
		return err
	}
	if env.JSON {
		return env.PrintJSON(freed)
	}
	return done(env, nil, "Deleted %s, with %s.", counted(int(freed.Count), "upload"), cli.Size(freed.Bytes))
}
