package ferry

import (
	"context"
	"errors"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// maxName is the length of the longest name or key that AMQP can carry.
const maxName = 255

// A Conn is a connection with the dialer that made it, which also reaches the broker's blobs.
type Conn struct {
	*link.Conn
	Dialer *link.Dialer
	// URI is how it is shown.
	URI string
}

// Ensure sends a passive declaration and, if the broker has no such thing, the declaration that makes it.
// So a queue or an exchange that exists is taken as it is, whatever its arguments.
func Ensure[Ok wire.Method](ctx context.Context, c Conn, passive, declaration wire.Method) error {
	_, err := link.Call[Ok](ctx, c.Conn, passive)
	if closed, ok := errors.AsType[*link.CloseError](err); !ok || closed.Code != reply.NotFound {
		return err
	}
	if _, err := link.Call[*wire.ChannelOpenOk](ctx, c.Conn, &wire.ChannelOpen{}); err != nil {
		return err
	}
	_, err = link.Call[Ok](ctx, c.Conn, declaration)
	return err
}
