package integration

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// limited returns the command under the options of a shell's ulimit.
func limited(t *testing.T, options string) daemon.Binary {
	t.Helper()
	script := filepath.Join(t.TempDir(), "limited")
	command := binary(t)
	// A child that another test forks while the script is open would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nulimit %s\nexec '%s' \"$@\"\n", options, command), 0o700))
	return daemon.Binary(script)
}

func TestANodeWorksInALimitedAddressSpace(t *testing.T) {
	t.Parallel()
	for _, gibibytes := range []int{32, 3} {
		d := limited(t, fmt.Sprint("-v ", gibibytes<<20)).Start(t)
		c := dial(t, d.URL())
		c.send(c.queue("q", nil), "kept")
		d.Restart(t)
		dial(t, d.URL()).expect("q", "kept")
	}
}

func TestABrokerWhoseLogIsNotReadServesAndStops(t *testing.T) {
	t.Parallel()
	log, stderr, err := os.Pipe()
	check(t, err)
	defer log.Close()
	cmd := binary(t).Command(t.Context(), "serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0")
	cmd.Stderr = stderr
	check(t, cmd.Start())
	check(t, stderr.Close())
	var address []string
	for seen := ""; address == nil; address = regexp.MustCompile(`msg=ready address=(\S+)\s`).FindStringSubmatch(seen) {
		part := make([]byte, 4096)
		n, err := log.Read(part)
		check(t, err)
		seen += string(part[:n])
	}
	c := dial(t, "amqp://guest:guest@"+address[1]+"/")
	for i := range 400 { // twice what the pipe holds
		c.queue(fmt.Sprint(strings.Repeat("q", 250), i), nil)
	}
	c.send(c.queue("last", nil), "confirmed")
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	check(t, await(t, "the exit", exited))
}

// blockedPublisher has no heartbeats, and writes as much of a body as its socket takes.
func blockedPublisher(t *testing.T, url string, size int) *rawConn {
	r := openRaw(t, url)
	r.write(announce("q", uint64(size)))
	check(t, r.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
	_, _ = r.Write(wire.AppendBody(nil, 1, make([]byte, size), rawFrameMax)) // a large one times out
	return r
}

func sockets(t *testing.T, d *daemon.Daemon) (count int) {
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", d.PID()))
	check(t, err)
	for _, path := range paths {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}

func TestBlockedPublishersLeaveRoomForAConsumer(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(secret, []byte(strings.Repeat("s", 32)), 0o600))
	command, flags := limited(t, "-n 128"), []string{"--disk-free-limit=1000t", "--cluster-secret-file=" + secret}
	leader := command.Start(t, append(flags, daemon.Founder)...)
	follower := command.Start(t, append(flags, "--join="+leader.Address)...)
	dial(t, leader.URL()).queue("q", nil)
	for _, d := range []*daemon.Daemon{leader, follower} {
		var publishers []*rawConn
		for i := range 150 {
			size := 10
			if i < 20 {
				size = 16 << 20 // so that the end of the stream is stuck behind it
			}
			publishers = append(publishers, blockedPublisher(t, d.URL(), size))
			go func(r *rawConn) { _, _ = io.Copy(io.Discard, r.reader); _ = r.Close() }(publishers[i])
		}
		conn, err := amqp.Dial(d.URL())
		check(t, err)
		(&amqpClient{t: t, conn: conn}).channel().consume("q", nil)
		check(t, conn.Close())
		for _, r := range publishers {
			_ = r.Close()
		}
		eventually(t, "the publishers' sockets to be closed", func() bool { return sockets(t, leader) < 18 && sockets(t, follower) < 18 })
	}
}
