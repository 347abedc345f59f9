package main

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
)

func TestBenchComparesTwoBrokersAndLeavesNoQueue(t *testing.T) {
	var out bytes.Buffer
	env := &cli.Env{JSON: true, Stdout: &out, Stderr: io.Discard}
	first, err := (&remote.Flags{URL: brokertest.New(t).URL, Timeout: cli.Duration(time.Minute)}).ProvideBroker(env)
	if err != nil {
		t.Fatal(err)
	}
	good := benchCommand{Workloads: []string{"small"}, For: cli.Duration(time.Millisecond), Rounds: 2, QueueType: "quorum", Against: []string{brokertest.New(t).URL}}
	if err := good.Run(t.Context(), env, first); err != nil {
		t.Fatal(err)
	}
	var results []bench.Result
	if err := json.Unmarshal(out.Bytes(), &results); err != nil || len(results) != 1 || len(results[0].Figures) != 2 || len(results[0].Figures[1].Rounds) != 2 {
		t.Errorf("got %v and %s", err, &out)
	}
	var queues []struct{ Name string }
	if err := first.Get(t.Context(), rest.Path("queues"), &queues); err != nil || len(queues) > 0 {
		t.Errorf("the queues afterwards: %v, %v", queues, err)
	}

	for _, spoil := range []func(*benchCommand){
		func(c *benchCommand) { c.Workloads = []string{"tiny"} },
		func(c *benchCommand) { c.Rounds = 0 },
		func(c *benchCommand) { c.For = 0 },
		func(c *benchCommand) { c.Against = []string{"ftp://node"} },
	} {
		bad := good
		spoil(&bad)
		if err := bad.Run(t.Context(), env, first); cli.CodeOf(err) != cli.Usage {
			t.Errorf("%+v: got %v", bad, err)
		}
	}
}
