//go:build stores && image

package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// An image is what the last stage of deploy/Dockerfile describes, laid out in a directory that is
// read-only apart from its volume. Unlike a container it has no /proc or /dev.
type image struct {
	root                              string
	user                              syscall.Credential
	env, entrypoint, cmd, healthcheck []string
}

func layOutImage(t *testing.T) *image {
	t.Setenv("CGO_ENABLED", "0")
	built, err := daemon.Build(t.TempDir())
	check(t, err)
	dockerfile, err := os.ReadFile("../deploy/Dockerfile")
	check(t, err)
	_, stage, found := strings.Cut(string(dockerfile), "FROM scratch\n")
	equal(t, "whether the image starts from nothing", found, true)
	im, volume := &image{root: t.TempDir()}, ""
	check(t, os.Chmod(im.root, 0o755))
	for line := range strings.Lines(stage) {
		words := strings.Fields(line)
		var quoted []string
		for _, match := range regexp.MustCompile(`"(.*?)"`).FindAllStringSubmatch(line, -1) {
			quoted = append(quoted, match[1])
		}
		switch words[0] {
		case "COPY":
			im.copy(t, words[1:], string(built))
		case "USER":
			im.user = parseUser(t, words[1])
		case "ENV":
			im.env = append(im.env, words[1:]...)
		case "VOLUME":
			volume = filepath.Join(im.root, words[1])
		case "HEALTHCHECK":
			im.healthcheck = quoted
		case "ENTRYPOINT":
			im.entrypoint = quoted
		case "CMD":
			im.cmd = quoted
		case "#", "EXPOSE":
		default:
			t.Fatalf("the test does not know the line %q", line)
		}
	}
	for _, dir := range []string{im.root, volume} {
		check(t, syscall.Mount(dir, dir, "", syscall.MS_BIND, ""))
		t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	}
	check(t, syscall.Mount("", im.root, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""))
	return im
}

func parseUser(t *testing.T, text string) (user syscall.Credential) {
	_, err := fmt.Sscanf(text, "%d:%d", &user.Uid, &user.Gid)
	check(t, err)
	return user
}

// copy carries out a COPY from the build stage, whose files this machine stands in for.
func (im *image) copy(t *testing.T, words []string, built string) {
	from, to := words[len(words)-2], filepath.Join(im.root, words[len(words)-1])
	check(t, os.MkdirAll(to, 0o755))
	if owner, ok := strings.CutPrefix(words[len(words)-3], "--chown="); ok {
		user := parseUser(t, owner)
		check(t, os.Chown(to, int(user.Uid), int(user.Gid)))
	}
	if from == "/out/data" {
		return
	}
	content, err := os.ReadFile(strings.Replace(from, "/out/cloakroom", built, 1))
	check(t, err)
	check(t, os.WriteFile(filepath.Join(to, filepath.Base(from)), content, 0o755))
}

func (im *image) command(t *testing.T, args []string, env ...string) *exec.Cmd {
	path := im.env[slices.IndexFunc(im.env, func(v string) bool { return strings.HasPrefix(v, "PATH=") })]
	cmd := exec.CommandContext(t.Context(), filepath.Join(strings.TrimPrefix(path, "PATH="), args[0]), args[1:]...)
	cmd.Dir, cmd.Env = "/", slices.Concat(im.env, env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: im.root, Credential: &im.user, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// serve runs the image's own command, and returns the process and its address.
func (im *image) serve(t *testing.T, env ...string) (*exec.Cmd, string) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	// The broker must do without a temporary folder, as it does in an image of someone else's.
	cmd := im.command(t, slices.Concat(im.entrypoint, im.cmd), append(env, "CLOAKROOM_LISTEN=127.0.0.1:0", "TMPDIR=")...)
	cmd.Stderr = log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's end kills it, unless the test has stopped it
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the broker's log:\n%s", text)
		}
	})
	var ready [][]byte
	eventually(t, "the broker to be ready", func() bool {
		text, _ := os.ReadFile(log.Name())
		ready = regexp.MustCompile(`"msg":"ready","address":"(.*?)"`).FindSubmatch(text)
		return ready != nil
	})
	return cmd, string(ready[1])
}

// spills reports whether a process has a part of an upload in the image's data directory.
func (im *image) spills(pid int) bool {
	descriptors, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		file, _ := os.Readlink(descriptor)
		return strings.HasPrefix(file, im.root+"/data/cloakroom-part-")
	})
}

func TestTheImageTakesMoreLargeBodiesThanFitInMemory(t *testing.T) {
	setStoreCredentials(t)
	im, s3 := layOutImage(t), startSeaweedFS(t)
	broker, address := im.serve(t, "CLOAKROOM_BLOB_STORE="+s3.url(s3.address, "image"),
		"AWS_ACCESS_KEY_ID="+storeAccount, "AWS_SECRET_ACCESS_KEY="+storeSecret, "AWS_EC2_METADATA_DISABLED=true")
	url := "amqp://guest:guest@" + address + "/"
	if out, err := im.command(t, im.healthcheck, "CLOAKROOM_URL="+url).CombinedOutput(); err != nil {
		t.Errorf("the health check: %v: %s", err, out)
	}

	// These uploads stop halfway, and hold every buffer.
	body := noise(3 << 20)
	rest, finish := io.Pipe()
	defer finish.Close()
	var uploads errgroup.Group
	for range 10 {
		uploads.Go(func() error {
			answer, err := http.Post("http://guest:guest@"+address+"/api/blobs/%2F", "", io.MultiReader(bytes.NewReader(body), rest))
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			if answer.StatusCode >= http.StatusMultipleChoices {
				return fmt.Errorf("an upload got %s", answer.Status)
			}
			return nil
		})
	}
	eventually(t, "an upload to spill into the data directory", func() bool { return im.spills(broker.Process.Pid) })
	c := dial(t, url)
	queue := c.queue("q", nil)
	c.publish("", queue, amqp.Publishing{Body: body})
	check(t, finish.Close())
	check(t, uploads.Wait())
	equal(t, "whether the body came back", bytes.Equal(c.take(queue).Body, body), true)

	publish := im.command(t, []string{"cloakroom", "publish", queue}, "CLOAKROOM_URL="+url)
	publish.Stdin = bytes.NewReader(body)
	if out, err := publish.CombinedOutput(); err != nil {
		t.Errorf("a publish from a pipe: %v: %s", err, out)
	}
	if out, err := im.command(t, []string{"cloakroom", "backup", "/data/copy.backup"}, "CLOAKROOM_URL="+url).CombinedOutput(); err != nil {
		t.Errorf("a backup: %v: %s", err, out)
	}
	check(t, broker.Process.Signal(syscall.SIGTERM))
	check(t, broker.Wait())
}
