package durable

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// FreeSlowly gives back all but the first stepBytes of a file, a step at a time, until ctx ends. All at
// once, the blocks would hold up every sync on a disk that discards them, the log's among them.
func FreeSlowly(ctx context.Context, file *os.File, size, stepBytes int64) {
	for size -= stepBytes; size > 0; size -= stepBytes {
		began := time.Now()
		err := errors.Join(file.Truncate(size), file.Sync())
		if err != nil || !wakeup.Sleep(ctx, time.Since(began)) { // the others' turn at the disk
			return
		}
	}
}
