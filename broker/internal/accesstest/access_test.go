package accesstest

import (
	"fmt"
	"testing"
)

// A need is a set of rights, all of which something takes.
type need int

const (
	login need = 1 << iota

	management
	policymaker
	monitoring
	administrator

	// member is any permission in the virtual host. The next two are that, or else the tag.
	member
	memberOrMonitor
	memberOrAdministrator

	// These are for the objects of the scene. anyUse is one of the three.
	configure
	write
	read
	anyUse

	// unheard is a right that no one has.
	unheard

	public need = 0
)

// A role is what a user has been granted.
type role struct {
	tag string
	// grants are those in the scene's virtual host. Everyone may do all in another.
	grants need
}

const everything = member | configure | write | read

var roles = []role{
	{"", 0}, {"management", 0}, {"policymaker", 0}, {"monitoring", 0}, {"administrator", 0},
	{"", everything}, {"management", everything}, {"policymaker", everything}, {"monitoring", everything}, {"administrator", everything},
	{"management", member}, {"management", member | configure}, {"management", member | write}, {"management", member | read},
}

var rightsOfTags = map[string]need{
	"management":    management,
	"policymaker":   management | policymaker,
	"monitoring":    management | monitoring | memberOrMonitor,
	"administrator": management | policymaker | monitoring | administrator | memberOrMonitor | memberOrAdministrator,
}

var uses = map[string]need{"configure": configure, "write": write, "read": read}

func (r role) rights() need {
	rights := login | rightsOfTags[r.tag] | r.grants
	if r.grants&member != 0 {
		rights |= memberOrMonitor | memberOrAdministrator
	}
	if r.grants&(configure|write|read) != 0 {
		rights |= anyUse
	}
	return rights
}

func (r role) name() string {
	grants := map[need]string{0: "outsider", everything: "member", member: "idler", member | configure: "configurer", member | write: "writer", member | read: "reader"}
	return fmt.Sprintf("%s.%s", grants[r.grants], r.tag)
}

// A visitor is a way to log in, and the rights that it should give.
type visitor struct {
	name   string
	rights need
	proof  proof
}

func (v visitor) has(n need) bool { return v.rights&n == n }

func TestEveryRouteAndMethodAsEveryKindOfLogin(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			visitors := kind.impostors(s)
			for _, r := range roles {
				p, possible := kind.prove(s, r)
				if possible {
					visitors = append(visitors, visitor{r.name(), r.rights(), p})
				}
				if wanted := kind.name != "console" || r.tag != ""; possible != wanted {
					t.Errorf("%s can log in: %v", r.name(), possible)
				}
			}
			for _, v := range visitors {
				s.tryRoutes(v)
				if v.proof.mechanism != "" {
					s.tryMethods(v)
				}
			}
		})
	}
}
