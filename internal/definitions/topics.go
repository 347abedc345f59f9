package definitions

import (
	"cmp"
	"fmt"

	routing "github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A TopicPermission is a topic permission in a file, or the body that sets one.
type TopicPermission struct {
	User     string `json:"user"`
	VHost    string `json:"vhost"`
	Exchange string `json:"exchange" form:"required"`
	Write    string `json:"write" form:"required"`
	Read     string `json:"read" form:"required"`
}

// Check returns the topic permission as the state holds it. Its patterns are tried with the names filled in.
func (t *TopicPermission) Check() (state.TopicPermission, error) {
	checked := state.TopicPermission{VHost: t.VHost, User: t.User, Exchange: t.Exchange, Write: t.Write, Read: t.Read}
	if err := cmp.Or(checkName("user", t.User), checkName("vhost", t.VHost), checkText("exchange", t.Exchange)); err != nil {
		return checked, err
	}
	return checked, cmp.Or(t.checkPattern("write", t.Write), t.checkPattern("read", t.Read))
}

// checkPattern gives an error that is not skippable: to leave a topic permission out would allow every key.
func (t *TopicPermission) checkPattern(key, source string) error {
	err := routing.CheckPattern(source) // first, since it bounds the length
	if err == nil {
		err = routing.CheckPattern(access.ExpandTopic(source, t.User, t.VHost))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func (p *parser) topicPermission(given *TopicPermission) error {
	checked, err := given.Check()
	if err != nil {
		return err
	}
	kind := fmt.Sprintf("the topic permission on exchange '%s' of user", given.Exchange)
	return add(p, &p.define.TopicPermissions, object{kind, given.VHost, given.User}, checked)
}

func (p *planner) topicPermission(given *state.TopicPermission) comparison {
	old := p.in(given.VHost).Topics[given.User][given.Exchange]
	return comparison{exists: old != nil, same: old != nil && *old == *given}
}

func (n *narrator) topicPermission(p *state.TopicPermission) {
	stored := n.in(p.VHost).Topics[p.User][p.Exchange]
	old := cmp.Or(stored, p)
	n.add("topic permission", p.VHost, fmt.Sprintf("%s on exchange '%s'", p.User, p.Exchange), stored == nil,
		differs("write", old.Write, p.Write), differs("read", old.Read, p.Read))
}

func exportTopicPermission(p state.TopicPermission) (TopicPermission, []string) {
	return TopicPermission{p.User, p.VHost, p.Exchange, p.Write, p.Read}, []string{p.VHost, p.User, p.Exchange}
}
