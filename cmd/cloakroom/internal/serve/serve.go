package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/signal"
	"syscall"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/system/logqueue"
)

// A StoreOpener opens the shared store that a URL names, or returns nil for the local one. Package
// main provides it, so that only main links the cloud SDKs.
type StoreOpener func(ctx context.Context, url string) (blobstore.Store, error)

// Run serves until ctx ends, which is no error, or until the node stops by itself.
func (c *Command) Run(ctx context.Context, env *cli.Env, openStore StoreOpener) error {
	signal.Ignore(syscall.SIGPIPE) // The death of whatever reads the log must not be the broker's.
	logs := logqueue.New(c.logger(env.Stderr).Handler())
	defer logs.Close()
	env.Stderr = exitWriter{env.Stderr}
	logger := logs.Logger()
	config, err := c.config(logger)
	if err != nil {
		return settingsFailure(err)
	}
	config.BlobStore, err = openStore(ctx, c.BlobStore)
	if err != nil {
		return storeFailure(fmt.Errorf("--blob-store: %w", err))
	}
	if config.BlobStore != nil {
		defer config.BlobStore.Close()
	}
	limit, undo := fitRuntime(config.MemoryLimit)
	defer undo()
	config.MemoryLimit = limit
	logger.Info("starting", "version", broker.Version(), "data", config.DataDir, "memory_limit", cli.Size(limit).String())
	node, err := broker.Open(config)
	if err != nil {
		return startFailure(err)
	}
	return c.attend(ctx, node, logger)
}

func (c *Command) attend(ctx context.Context, node *broker.Broker, logger *slog.Logger) error {
	// If this fails, the select below sees why.
	if node.WaitReady(ctx) == nil {
		logger.Info("ready", "address", node.Addr().String())
	}
	select {
	case <-ctx.Done():
		drainBeforeStop(ctx, node, time.Duration(c.DrainTimeout), logger)
		logger.Info("stopping")
	case <-node.Done():
	}
	closeErr := node.Close()
	if cause := node.Err(); cause != nil {
		logger.Error("stopped by itself", "error", cause)
		return fmt.Errorf("the broker stopped: %w", cause)
	}
	if closeErr != nil {
		return errors.Join(errors.New("the broker did not stop cleanly"), closeErr)
	}
	logger.Info("stopped")
	return nil
}
