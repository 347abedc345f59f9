package linker

import (
	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A bookmark keeps a shovel's place with its parameter. Its calls fail only at the end of the term, which ends the shovel too.
type bookmark struct {
	leader *leader.Leader
	shovel *state.Parameter
}

func (b bookmark) Load() (place ferry.Place) {
	_ = b.leader.Do(func() error {
		if p := b.leader.State.Parameter(b.shovel.ParameterRef); p != nil {
			place = ferry.Place(p.Place)
		}
		return nil
	})
	return place
}

func (b bookmark) Save(place ferry.Place) {
	_ = b.leader.Do(func() error {
		_, err := b.leader.AwaitCommit(&state.Bookmark{Shovel: b.shovel.ParameterRef, Key: b.shovel.Key, Place: state.StreamPlace(place)})
		return err
	})
}
