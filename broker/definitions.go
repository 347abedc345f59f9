package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	definitionsService = "definitions"
	// importPatience allows for hashing the passwords of a few hundred users.
	importPatience = 2 * time.Minute
)

// An importAnswer is the leader's to a follower that has sent its definitions.
type importAnswer struct {
	Done    bool   `json:"done"`
	Refusal string `json:"refusal,omitempty"`
}

// An importRequest is what a follower has to define at its start.
type importRequest struct {
	Definitions     []byte              `json:"definitions,omitempty"`
	SkipUnsupported bool                `json:"skip_unsupported,omitempty"`
	Restorations    []state.Restoration `json:"restorations,omitempty"`
}

func (r importRequest) parse() (file *definitions.File, err error) {
	file = &definitions.File{}
	if len(r.Definitions) > 0 {
		file, err = definitions.Parse(r.Definitions, definitions.Options{SkipUnsupported: r.SkipUnsupported})
	}
	if err != nil {
		return nil, err
	}
	file.Restorations = r.Restorations
	return file, nil
}

// parseDefinitions reads what the node has to define at its start: its definitions, and the
// administrators that `cloakroom restore-admin` has asked for.
func (n *node) parseDefinitions() (err error) {
	request := importRequest{Definitions: n.config.Definitions, SkipUnsupported: n.config.DefinitionsSkipUnsupported}
	if !n.config.InMemory {
		request.Restorations, err = definitions.Restorations(n.config.DataDir)
	}
	if err != nil || len(request.Definitions)+len(request.Restorations) == 0 {
		return err
	}
	file, err := request.parse()
	if err != nil {
		return fmt.Errorf("the definitions: %w", err)
	}
	file.Log(n.config.Logger)
	n.unimported.Store(file)
	return nil
}

func define(e *leader.Leader, file *definitions.File) error {
	for _, r := range file.Restorations {
		if err := e.RestoreAdministrator(r); err != nil {
			return err
		}
	}
	return e.Import(file.Missing)
}

// importDefinitions creates what is missing, if that has not been done since the node started. Doing
// it at a later election would bring back what users have deleted.
func (n *node) importDefinitions(e *leader.Leader) error {
	if file := n.unimported.Load(); file != nil {
		if err := define(e, file); err != nil {
			return fmt.Errorf("the definitions: %w", err)
		}
		n.imported(file)
	}
	return nil
}

func (n *node) imported(file *definitions.File) {
	for _, r := range file.Restorations {
		if err := definitions.ForgetRestoration(n.config.DataDir, r); err != nil {
			n.config.Logger.Warn("a request to restore an administrator has been carried out and will not act again, but cannot be deleted", "error", err)
		}
	}
	n.unimported.Store(nil)
}

// offerDefinitions has the leader import them, for a node that starts as a follower.
func (n *node) offerDefinitions() {
	file := n.unimported.Load()
	for n.unimported.Load() != nil && wakeup.Sleep(n.ctx, 5*poll) {
		if leader, _ := n.member.Leader(); leader != "" && leader != n.member.ID() {
			if answer := n.sendDefinitions(leader, importRequest{n.config.Definitions, n.config.DefinitionsSkipUnsupported, file.Restorations}); answer.Refusal != "" {
				n.stop(fmt.Errorf("the definitions: %s", answer.Refusal))
			} else if answer.Done {
				n.imported(file)
			}
		}
	}
}

// sendDefinitions returns an empty answer if the leader gave none.
func (n *node) sendDefinitions(leader string, request importRequest) (answer importAnswer) {
	ctx, cancel := context.WithTimeout(n.ctx, importPatience)
	defer cancel()
	conn, err := n.member.Dial(ctx, leader, definitionsService)
	if err != nil {
		return answer
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if json.NewEncoder(conn).Encode(request) == nil {
		_ = json.NewDecoder(conn).Decode(&answer)
	}
	return answer
}

func (n *node) receiveDefinitions(conn net.Conn) {
	ctx, cancel := context.WithTimeout(n.ctx, importPatience)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var request importRequest
	e := n.Leader()
	if e == nil || json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	file, err := request.parse()
	if err == nil {
		err = define(e, file)
	}
	answer := importAnswer{Done: err == nil}
	if err != nil && !errors.Is(err, leader.ErrStopped) {
		answer.Refusal = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer) // the follower sends them again
}
