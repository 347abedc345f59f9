package blobstore

import "github.com/cloakroom-mq/cloakroom/internal/system/durable"

func renameNew(from, to string) error { return durable.RenameNew(from, to) }
