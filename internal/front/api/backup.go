package api

import (
	"net/http"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/backup"
)

// BackupRoutes returns the route that streams a backup. keys are those of the blob store, or nil.
func BackupRoutes(keys *blobstore.Keys) []Route {
	return []Route{{"GET /api/backup", access.Administrator, func(c *Call) error { return sendBackup(c, keys) }}}
}

func sendBackup(c *Call, keys *blobstore.Keys) error {
	e, err := c.Admin()
	if err != nil {
		return err
	}
	config := c.server.config
	b, err := backup.Source{
		State: config.State, Packs: config.Packs(), Keys: keys,
		Cluster: config.Node.ClusterID(), Release: config.Version, Deposed: e.Leader.Context().Done(),
	}.Begin()
	if err != nil {
		return statusf(http.StatusServiceUnavailable, "a backup cannot be taken now: %v", err)
	}
	defer b.Close()
	c.Writer.Header().Set("Content-Type", "application/octet-stream")
	c.Writer.Header().Set("Content-Disposition", `attachment; filename="cloakroom-`+b.TakenAt.Format("20060102-150405")+`.backup"`)
	if c.Request.Method == http.MethodHead {
		return nil
	}
	if err := b.Stream(c.Request.Context(), c.Writer); err != nil {
		config.Logger.Warn("a backup was not finished", "user", c.User.Name, "error", err)
		// A client that does not read the stream, such as curl, must not take it for whole.
		_ = http.NewResponseController(c.Writer).Flush()
		panic(http.ErrAbortHandler)
	}
	config.Logger.Info("a backup was taken", "user", c.User.Name, "index", b.Index, "packs", b.Packs)
	return nil
}
