package integration

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"
)

// staysDown reports whether the shipped systemd unit would leave a broker down that ended so.
func staysDown(t *testing.T, end error) bool {
	t.Helper()
	unit, err := os.ReadFile("../deploy/cloakroom.service")
	check(t, err)
	exit, ok := errors.AsType[*exec.ExitError](end)
	if !ok {
		t.Fatalf("the broker ended with error %v", end)
	}
	statuses := regexp.MustCompile(`(?m)^RestartPreventExitStatus=(.*)$`).FindSubmatch(unit)[1]
	return slices.Contains(strings.Fields(string(statuses)), strconv.Itoa(exit.ExitCode()))
}

func TestOnlyAWrongSettingKeepsTheBrokerDown(t *testing.T) {
	t.Parallel()
	secret := t.TempDir() + "/secret"
	check(t, os.WriteFile(secret, []byte("the secret of this test"), 0o600))
	unmounted := t.TempDir() + "/share"
	check(t, os.Symlink("not/mounted", unmounted))
	for flags, want := range map[string]bool{
		"--blob-ttl=soon":          true,
		"--inline-threshold=1GiB":  true,
		"--blob-store=ftp://blobs": true,
		"--cluster-secret-file=" + secret + " --peers=0.0.0.0:1 --advertise=0.0.0.0:1": true,
		"--blob-store=file://" + unmounted + "/blobs":                                  false,
	} {
		d := binary(t).Prepare(t, strings.Fields(flags)...)
		check(t, d.Launch())
		if end := d.Wait(); staysDown(t, end) != want {
			t.Errorf("%s ended with %v", flags, end)
		}
	}

	// Go's runtime ends on SIGQUIT as it does on a panic.
	d := binary(t).Start(t)
	check(t, unix.Prlimit(d.PID(), unix.RLIMIT_CORE, &unix.Rlimit{}, nil))
	check(t, d.Signal(syscall.SIGQUIT))
	if end := d.Wait(); staysDown(t, end) {
		t.Errorf("a crash ended with %v", end)
	}
}

func TestTheLogSaysWhyAPublishWasNacked(t *testing.T) {
	t.Parallel()
	d := binary(t).Start(t)
	c := dial(t, d.URL())
	queue := c.queue("q", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	equal(t, "the confirm", c.offer("", queue, text("one too many")), false)
	_, err := d.WaitLog(`publishes were nacked" cause="queue '` + regexp.QuoteMeta(queue) + `' is full" count=1 vhost=/ user=guest`)
	check(t, err)
}
