package access

import (
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A Rank is a tag that opens a part of the administration to a user.
type Rank string

// The ranks. An administrator has all of them, and each of them includes Management.
const (
	AnyUser       Rank = ""
	Management    Rank = "management"
	Policymaker   Rank = "policymaker"
	Monitoring    Rank = "monitoring"
	Administrator Rank = state.AdministratorTag
)

// Is reports whether the user has the rank.
func (id Identity) Is(r Rank) bool {
	return r == AnyUser || id.Has(string(r)) || id.Has(string(Administrator)) ||
		r == Management && (id.Has(string(Policymaker)) || id.Has(string(Monitoring)))
}

// Require refuses a user who lacks the rank.
func (id Identity) Require(r Rank) error {
	if !id.Is(r) {
		return refusal.Errorf(refusal.Forbidden, "Not %s user: '%s' needs that tag", r, id.Name)
	}
	return nil
}
