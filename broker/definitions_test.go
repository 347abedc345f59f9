package broker

import (
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestAStoredNameKeepsThePolicyThatANewOneWouldBeRefusedFor(t *testing.T) {
	t.Parallel()
	n, err := openNode(Config{InMemory: true, Listen: "127.0.0.1:0"}, harness.Hooks{})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	name := strings.Repeat("a", 24) + "b"
	plan := func(*state.Machine) (*state.Define, error) {
		return &state.Define{
			Policies: []state.Policy{{VHost: "/", Name: "p", ApplyTo: "all", Pattern: `^(?:(a|aa)+\1$|a+b)`}},
			Queues:   []state.QueueDef{{VHost: "/", Name: name}},
		}, nil
	}
	if err := n.Leader().Import(plan); err == nil || !strings.Contains(err.Error(), "cannot be decided") {
		t.Fatalf("as a new name: got %v", err)
	}
	must(t, n.Leader().Define(plan)) // which checks as little as the first release did
	q, err := n.Admin().Operator(access.Identity{Tags: []string{state.AdministratorTag}}, "").Queue("/", name)
	if err != nil || q.Policy != "p" {
		t.Fatalf("got the policy %q, %v", q.Policy, err)
	}
}

func TestAPolicyThatCannotBeDecidedForAStoredNameNeedsAttention(t *testing.T) {
	t.Parallel()
	n, err := openNode(Config{InMemory: true, Listen: "127.0.0.1:0"}, harness.Hooks{})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	name := strings.Repeat("a", 100) + "b"
	operator := n.Admin().Operator(access.Identity{Tags: []string{state.AdministratorTag}}, "")
	expect := func(pattern string, want int, queues ...state.QueueDef) {
		t.Helper()
		must(t, n.Leader().Define(func(*state.Machine) (*state.Define, error) {
			return &state.Define{Policies: []state.Policy{{VHost: "/", Name: "p", ApplyTo: "all", Pattern: pattern}}, Queues: queues}, nil
		}))
		problems, err := operator.Problems("/")
		must(t, err)
		if len(problems) != want || want > 0 && (problems[0].Problem != view.ProblemUndecidedPolicy || problems[0].Name != name) {
			t.Fatalf("under %s: got %+v", pattern, problems)
		}
	}
	expect(`^(a|aa)+\1$`, 1, state.QueueDef{VHost: "/", Name: name}, state.QueueDef{VHost: "/", Name: "aaaa"})
	expect(`^a+$`, 0)
}

func TestDefinitionsThatLeaveNoAdministratorStopTheStart(t *testing.T) {
	t.Parallel()
	n, err := openNode(Config{InMemory: true, Listen: "127.0.0.1:0", Definitions: []byte(`{"users":[{"name":"guest","tags":[]}]}`)}, harness.Hooks{})
	if err == nil {
		must(t, n.Close())
	}
	if err == nil || !strings.Contains(err.Error(), "last administrator") {
		t.Fatalf("got %v", err)
	}
}
