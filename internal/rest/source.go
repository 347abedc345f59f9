package rest

import (
	"context"
	"io"
	"time"
)

// stuckAfter is how long a read may outlast its context before it is left behind.
const stuckAfter = 250 * time.Millisecond

// Seekable returns r and its position, or nil if r cannot seek.
func Seekable(r io.Reader) (_ io.ReadSeeker, position int64) {
	if seeker, ok := r.(io.ReadSeeker); ok {
		if position, err := seeker.Seek(0, io.SeekCurrent); err == nil { // a pipe has the method, but fails
			return seeker, position
		}
	}
	return nil, 0
}

// Await calls use, which reads from r. Nothing can interrupt a read, so if ctx ends during one, Await
// returns the cause, and use ends whenever the read does. It always waits for an r that can seek,
// since a late read would move the position under the next send.
func Await(ctx context.Context, r io.Reader, use func()) error {
	if seeker, _ := Seekable(r); seeker != nil {
		use()
		return nil
	}
	ended := make(chan any, 1)
	go func() {
		defer func() { ended <- recover() }()
		use()
	}()
	var panicked any
	select {
	case panicked = <-ended:
	case <-ctx.Done():
		select {
		case panicked = <-ended:
		case <-time.After(stuckAfter):
			return context.Cause(ctx)
		}
	}
	if panicked != nil {
		panic(panicked) // in the goroutine that can recover from it
	}
	return nil
}
