package remote

import (
	"log/slog"
	"sync/atomic"
)

// A Warner makes the store that embeds it a blobstore.LoggingStore. It is safe for concurrent use.
type Warner struct{ logger atomic.Pointer[slog.Logger] }

// SetLogger says where warnings go.
func (w *Warner) SetLogger(logger *slog.Logger) { w.logger.Store(logger) }

// Logger discards what it is given until SetLogger is called.
func (w *Warner) Logger() *slog.Logger {
	if logger := w.logger.Load(); logger != nil {
		return logger
	}
	return slog.New(slog.DiscardHandler)
}
