package serve

import (
	"io"
	"os"
	"slices"
	"time"
)

// exitWriteTimeout is how long the reason for an exit waits for standard error.
const exitWriteTimeout = time.Second

// An exitWriter is standard error for a process that is about to exit, and must do so even if no one reads it.
type exitWriter struct{ to io.Writer }

func (w exitWriter) Write(p []byte) (int, error) {
	text, written := slices.Clone(p), make(chan error, 1)
	go func() { // if it is stuck, the exit ends it
		_, err := w.to.Write(text)
		written <- err
	}()
	select {
	case err := <-written:
		if err != nil {
			return 0, err
		}
		return len(p), nil
	case <-time.After(exitWriteTimeout):
		return 0, os.ErrDeadlineExceeded
	}
}
