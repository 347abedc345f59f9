package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience is how long a test waits for what should happen at once. It is long
// because the machine may be busy, and only a failing test waits it out.
const Patience = 60 * time.Second

// Founder is the flag with which a daemon on a port of the system's choice founds a cluster by itself.
const Founder = "--peers=" + anyPort

const anyPort = "127.0.0.1:0"

// briefDrain keeps Stop quick while consumers hold messages. A test's own flag or variable overrides it.
const briefDrain = "CLOAKROOM_DRAIN_TIMEOUT=100ms"

// Daemon is `cloakroom serve` on one data directory, through any number of
// restarts. One goroutine at a time may start and stop it.
type Daemon struct {
	// Data is the data directory.
	Data string
	// Flags follow `serve` at each start. Without --listen, each start takes a new port.
	Flags []string
	// Env holds more variables, as NAME=value.
	Env []string
	// Address is where the daemon said that it listens, once it is ready.
	Address string

	binary Binary
	log    *log
	// The rest describes the latest process.
	cmd      *exec.Cmd
	logStart int
	exited   chan struct{}
	exitErr  error // valid once exited is closed
}

// New describes a daemon and does not start it. The caller must kill it in the end.
func (b Binary) New(data string, flags ...string) *Daemon {
	return &Daemon{Data: data, Flags: flags, binary: b, log: newLog()}
}

// Prepare is New on a fresh directory, for one test. When the test ends, the
// daemon is killed, and its log is shown if the test failed.
func (b Binary) Prepare(t testing.TB, flags ...string) *Daemon {
	d := b.New(t.TempDir(), flags...)
	t.Cleanup(func() {
		d.Kill()
		if t.Failed() {
			t.Logf("the log of the broker on %s:\n%s", d.Data, d.Logs())
		}
	})
	return d
}

// Start is Prepare, and returns once the daemon is ready.
func (b Binary) Start(t testing.TB, flags ...string) *Daemon {
	t.Helper()
	d := b.Prepare(t, flags...)
	d.Restart(t)
	return d
}

// Restart kills the daemon if it is running, starts it and waits until it is ready.
func (d *Daemon) Restart(t testing.TB) {
	t.Helper()
	d.Kill()
	if err := d.Launch(); err != nil {
		t.Fatal(err)
	}
	if err := d.WaitReady(); err != nil {
		t.Fatal(err)
	}
}

// Use makes later starts run another binary, as an upgrade does.
func (d *Daemon) Use(b Binary) { d.binary = b }

// Launch starts a process without waiting for it, as the founders of a cluster need.
func (d *Daemon) Launch() error {
	args := append([]string{"serve", "--data", d.Data}, d.Flags...)
	if !slices.ContainsFunc(d.Flags, func(f string) bool { return strings.HasPrefix(f, "--listen") }) {
		args = append(args, "--listen", anyPort)
	}
	cmd := d.binary.Command(context.Background(), args...)
	cmd.Env = slices.Concat(cmd.Env, []string{briefDrain}, d.Env)
	cmd.Stdout, cmd.Stderr = d.log, d.log
	d.logStart = len(d.Logs())
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	d.cmd, d.exited = cmd, exited
	go func() {
		d.exitErr = cmd.Wait()
		close(exited)
	}()
	return nil
}

// WaitReady waits for the daemon's ready line, and sets Address.
func (d *Daemon) WaitReady() error {
	match, err := d.WaitLog(`msg=ready .*?address=(\S+)\s`)
	if err == nil {
		d.Address = match[1]
	}
	return err
}

// WaitLog waits until the latest process has logged something that matches a
// regular expression, and returns the match with its groups.
func (d *Daemon) WaitLog(pattern string) ([]string, error) {
	compiled := regexp.MustCompile(pattern)
	timeout := time.After(Patience)
	for ended := false; ; {
		match, changed := d.log.find(compiled, d.logStart)
		if match != nil {
			return match, nil
		}
		if ended {
			return nil, fmt.Errorf("the broker ended (%s) without logging %q:\n%s", d.cmd.ProcessState, pattern, d.Logs())
		}
		select {
		case <-changed:
		case <-d.exited:
			ended = true
		case <-timeout:
			return nil, fmt.Errorf("the broker did not log %q:\n%s", pattern, d.Logs())
		}
	}
}

// Kill sends SIGKILL, if the daemon is running, and waits for its end.
func (d *Daemon) Kill() {
	if d.cmd != nil {
		_ = d.cmd.Process.Kill() // It fails only if the process has ended.
		<-d.exited
	}
}

// Stop sends SIGTERM, and returns nil if the daemon then exits with status 0.
func (d *Daemon) Stop() error {
	if err := d.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return d.Wait()
}

// Wait waits for the daemon to exit, and returns nil if its status is 0.
func (d *Daemon) Wait() error {
	select {
	case <-d.exited:
		return d.exitErr
	case <-time.After(Patience):
		return errors.New("the broker is still running")
	}
}

// Signal sends a signal to the running daemon.
func (d *Daemon) Signal(s os.Signal) error { return d.cmd.Process.Signal(s) }

// PID returns the id of the latest process.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Logs returns all that the daemon has written, over all its restarts.
func (d *Daemon) Logs() string { return d.log.String() }

// URL returns the AMQP address of the default user and virtual host.
func (d *Daemon) URL() string { return "amqp://guest:guest@" + d.Address + "/" }
