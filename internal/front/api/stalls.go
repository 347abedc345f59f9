package api

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// stallAfter is how long a client may send or take nothing in the middle of a body. A limit on the
// whole request would not do: a blob may take hours.
const stallAfter = 2 * time.Minute

func watchForStalls(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *http.Request) {
	control, watched := http.NewResponseController(w), *r
	if r.Body != http.NoBody {
		_ = control.SetReadDeadline(time.Now().Add(stallAfter)) // also for what the server drains
		watched.Body = watchedBody{r.Body, control}
	}
	return watchedWriter{w, control}, &watched
}

type watchedBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b watchedBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stallAfter))
	n, err := b.ReadCloser.Read(p)
	switch {
	case errors.Is(err, io.EOF): // the server now waits for a hang-up, and would take a timeout for one
		_ = b.control.SetReadDeadline(time.Time{})
	case err != nil:
		err = statusf(http.StatusRequestTimeout, "the request's body did not arrive whole: %v", err)
	}
	return n, err
}

type watchedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w watchedWriter) Write(p []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(stallAfter)) // the server lifts it after the response
	return w.ResponseWriter.Write(p)
}

func (w watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
