package admin_test

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/oauth/oauthtest"
)

// grammar is the program without its daemon, which would link the cloud SDKs.
type grammar struct {
	remote.Flags
	cli.Env
	admin.Commands
	Blobs      admin.Blobs    `cmd:""`
	Completion cli.Completion `cmd:""`
}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cloakroom": func() { os.Exit(cli.Main(new(grammar))) }})
}

// patience is how long a script waits for what should happen at once.
const patience = time.Minute

func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			runScript(t, file)
		})
	}
}

// runScript gives a script a broker of its own in $CLOAKROOM_URL, so that none can reach the default address.
func runScript(t *testing.T, file string) {
	issuer := oauthtest.New(t)
	b := brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) {
		c.MaxMessageSize, c.OAuth = 4<<20, &broker.OAuth{Issuer: issuer.URL, Audience: oauthtest.Audience}
	}))
	testscript.Run(t, testscript.Params{
		Files: []string{file},
		Setup: func(env *testscript.Env) error {
			env.Setenv("CLOAKROOM_URL", b.URL)
			env.Setenv("ADDRESS", strings.TrimPrefix(b.HTTP, "http://"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "until": until, "noise": noise, "unescape": unescape, "capture": capture,
			"other":  func(ts *testscript.TestScript, _ bool, _ []string) { ts.Setenv("OTHER", brokertest.New(t).URL) },
			"halt":   func(*testscript.TestScript, bool, []string) { b.Stop() },
			"reject": func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(reject(b.URL, args[0])) },
			// token LIFE SCOPE... puts one of ann's in $TOKEN, and in the file token.
			"token": func(ts *testscript.TestScript, _ bool, args []string) {
				life, err := time.ParseDuration(args[0])
				ts.Check(err)
				ts.Setenv("TOKEN", issuer.Token("ann", life, args[1:]...))
				ts.Check(os.WriteFile(ts.MkAbs("token"), []byte(ts.Getenv("TOKEN")+"\n"), 0o600))
			},
			"advance": func(ts *testscript.TestScript, _ bool, args []string) {
				d, err := time.ParseDuration(args[0])
				ts.Check(err)
				b.Advance(d)
			},
		},
	})
}

// exits CODE ARGS... runs cloakroom, and wants that exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := "0"
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("cloakroom", args[1:]...)); ok {
		got = strconv.Itoa(exit.ExitCode())
	}
	if got != args[0] {
		ts.Fatalf("the exit status is %s, want %s", got, args[0])
	}
}

// until PATTERN ARGS... runs cloakroom until its output matches. It is for the effects of another process.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for start := time.Now(); time.Since(start) < patience; time.Sleep(10 * time.Millisecond) {
		if ts.Exec("cloakroom", args[1:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched")
}

// noise FILE SIZE writes bytes that are not text.
func noise(ts *testscript.TestScript, _ bool, args []string) {
	var size cli.Size
	ts.Check(size.UnmarshalText([]byte(args[1])))
	content := make([]byte, size)
	_, _ = rand.Read(content)
	content[0] = 0xff
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), content, 0o666))
}

// unescape NAME TEXT reads TEXT as the inside of a Go string, into both the file and the variable NAME.
func unescape(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	if !strings.ContainsRune(text, 0) { // which no variable can hold
		ts.Setenv(args[0], text)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o666))
}

// capture NAME PATTERN sets a variable to the pattern's group in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output does not match")
	}
	ts.Setenv(args[0], match[1])
}

// reject fails the queue's next message once.
func reject(url, queue string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	delivery, found, err := channel.Get(queue, false)
	if !found {
		return cmp.Or(err, errors.New("the queue is empty"))
	}
	return cmp.Or(delivery.Reject(true), channel.Close())
}
