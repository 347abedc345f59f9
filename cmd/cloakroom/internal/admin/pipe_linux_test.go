package admin_test

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
)

func TestAReaderThatLeavesEarlyTakesOnlyWhatItRead(t *testing.T) {
	t.Parallel()
	b := brokertest.New(t)
	command := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "cloakroom", append(args, "--url", b.URL)...)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(command("queues", "declare", "q").Run())
	publish := command("publish", "q", "--lines")
	publish.Stdin = strings.NewReader("1\n2\n3\n4\n5\n6\n")
	must(publish.Run())

	for _, consume := range []*exec.Cmd{command("consume", "q"), command("consume", "q", "--drain")} {
		pipe, err := consume.StdoutPipe()
		must(err)
		must(consume.Start())
		_, err = io.ReadFull(pipe, make([]byte, len("1\n2\n")))
		must(err)
		must(pipe.Close())
		if consume.Wait() == nil {
			t.Error("consume did not report the broken pipe")
		}
	}
	rest, err := command("consume", "q", "--drain").Output()
	must(err)
	if string(rest) != "5\n6\n" {
		t.Errorf("the queue was left with %q", rest)
	}
}
