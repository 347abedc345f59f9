package link

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A Sequencer publishes under numbers that its caller keeps. Unlike a Publisher it never sends anything
// again by itself. It belongs to one goroutine, and after an error it can only be dropped.
type Sequencer struct {
	*Conn
	published uint64 // the confirm number of the latest publish
}

// DialSequencer tries each address once.
func DialSequencer(ctx context.Context, dialer *Dialer) (*Sequencer, error) {
	conn, err := dialer.dialConfirming(ctx)
	if err != nil {
		return nil, err
	}
	return &Sequencer{Conn: conn}, nil
}

// Publish sends publishes under the numbers from first on, and waits for all their answers. It
// returns how many precede the first that was refused, and that refusal.
func (s *Sequencer) Publish(ctx context.Context, sequence string, first uint64, publishes []Publish) (stored int, refused, err error) {
	s.out.method(&wire.Sequence{ID: sequence, Next: first}, publishes...)
	before := s.published
	s.published += uint64(len(publishes))
	stored = len(publishes)
	for answered := before; answered < s.published; { // the broker answers in order
		m, err := s.Next(ctx)
		if err != nil {
			return stored, refused, err
		}
		switch m := m.(type) {
		case *wire.BasicAck:
			answered = m.DeliveryTag
		case *wire.Dropped:
			if i := m.Tag - before - 1; i < uint64(len(publishes)) {
				publishes[i].dropped(m)
			}
		case *wire.Refused:
			if refused == nil {
				stored, refused = int(answered-before), refusal(m.Code, m.Text)
			}
			answered = m.DeliveryTag
		}
	}
	return stored, refused, nil
}
