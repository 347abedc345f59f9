package api

import (
	"fmt"
	"io"
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// Importing net/http/pprof would put these routes, with no login, on the default mux of every program that embeds the broker.

func listProfiles(c *Call) error {
	c.Writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(c.Writer, "profile?seconds=30\ntrace?seconds=1\n")
	for _, p := range pprof.Profiles() {
		_, _ = fmt.Fprintln(c.Writer, p.Name())
	}
	return nil
}

func sendProfile(c *Call) error {
	name, debug := c.path("profile"), c.number("debug", 0, 0, 2)
	switch p := pprof.Lookup(name); {
	case name == "profile":
		return c.record(30, pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		return c.record(1, trace.Start, trace.Stop)
	case c.malformed != nil:
		return c.malformed
	case p == nil:
		return notFound("no profile '%s': /debug/pprof/ lists them", name)
	default:
		c.Writer.Header().Set("Content-Type", "application/octet-stream")
		if debug > 0 {
			c.Writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
		}
		_ = p.WriteTo(c.Writer, debug) // fails only if the client has gone
		return nil
	}
}

func (c *Call) record(defaultSeconds int, start func(io.Writer) error, stop func()) error {
	seconds := c.number("seconds", defaultSeconds, 1, 3600)
	if c.malformed != nil {
		return c.malformed
	}
	c.Writer.Header().Set("Content-Type", "application/octet-stream")
	if err := start(c.Writer); err != nil {
		return statusf(http.StatusConflict, "%v", err)
	}
	defer stop()
	wakeup.Sleep(c.Request.Context(), time.Duration(seconds)*time.Second)
	return nil
}
