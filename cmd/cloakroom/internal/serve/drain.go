package serve

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker"
)

// drainBeforeStop gives the node's consumers time to settle what they hold. Another signal ends the
// wait, and one after that kills the process as usual.
func drainBeforeStop(ctx context.Context, node *broker.Broker, timeout time.Duration, logger *slog.Logger) {
	if timeout <= 0 {
		return
	}
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("--drain-timeout has passed"))
	defer cancel()
	logger.Info("draining", "timeout", timeout.String())
	err := node.Drain(ctx)
	for errors.Is(err, broker.ErrResumed) { // a stop cannot be called off
		err = node.Drain(ctx)
	}
	if err != nil {
		logger.Warn("stopping before the drain is over", "error", err)
	}
}
