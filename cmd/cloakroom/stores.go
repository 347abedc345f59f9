package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/azurestore"
	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/blobstore/gridfsstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/s3store"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

// storeCommands are top-level commands.
type storeCommands struct {
	Keygen keygenCommand `cmd:"" help:"Make a key for --blob-key-file."`
}

// blobCommands are subcommands of `blobs`.
type blobCommands struct {
	Move  moveCommand  `cmd:"" help:"Move a stopped node's blobs to another store, or change their encryption."`
	Adopt adoptCommand `cmd:"" help:"Let a stopped node go on in a shared store that a copy of its data has used since."`
}

// openStore opens the shared store that a URL names, or returns nil for the local one. Its errors
// do not quote the URL, which may hold a password.
func openStore(_ context.Context, address string) (store blobstore.Store, err error) {
	address = strings.TrimSpace(address)
	scheme, _, _ := strings.Cut(address, ":")
	switch scheme = strings.ToLower(scheme); {
	case address == "" || address == blobhome.Local:
	case scheme == "file":
		store, err = openFolder(address)
	case scheme == "s3":
		store, err = s3store.Open(address)
	case scheme == "azblob":
		store, err = azurestore.Open(address)
	case scheme == "mongodb" || scheme == "mongodb+srv":
		store, err = gridfsstore.Open(address)
	case scheme == "memory" || scheme == "mem":
		err = errors.New("a store in memory would lose confirmed messages, so only `cloakroom demo` and the test kit have one")
	default:
		err = errors.New("unknown kind of store: want local, file:///DIR, s3://BUCKET, azblob://CONTAINER or mongodb://HOST/DATABASE")
	}
	return store, cli.Exit(cli.Usage, err)
}

func openFolder(address string) (blobstore.Store, error) {
	u, err := url.Parse(address)
	if err != nil || u.Path == "" || u.Host != "" && u.Host != "localhost" {
		return nil, errors.New("want file:///DIR, with three slashes and an absolute path in which % is written %25")
	}
	if strings.ContainsAny(address, "?#") {
		return nil, fmt.Errorf("file:// has no options: in a path, write ? as %s and # as %s", url.QueryEscape("?"), url.QueryEscape("#"))
	}
	if onDrive := u.Path[1:]; filepath.IsAbs(onDrive) { // file:///C:/blobs
		return blobstore.NewFile(onDrive)
	}
	return blobstore.NewFile(u.Path)
}
