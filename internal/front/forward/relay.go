package forward

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	// A relay's buffers start small, so that an idle client is cheap, and grow when a read fills them.
	idleBytes  = 4 << 10
	relayBytes = 64 << 10
	// deafAfter is how long a client may read nothing. The leader's own limits cannot reach it here.
	deafAfter = 10 * time.Minute
)

func (r *Router) routeAMQP(client net.Conn) {
	var stream net.Conn
	var leader string
	_, secure := client.(secureConn)
	found := r.seek(r.ctx, func(ctx context.Context, id string) bool {
		var err error
		leader = id
		stream, err = r.openStream(ctx, id, origin(client.RemoteAddr().String(), secure))
		return err == nil
	})
	if !found {
		r.local.Offer(client)
		return
	}
	ctx, stop := r.whileLeading(context.Background(), leader, farewell)
	defer stop()
	r.relay(ctx, client, stream)
}

// relay carries one connection until either end is gone or ctx ends.
func (r *Router) relay(ctx context.Context, client, stream net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()
	clientLeft := make(chan struct{})
	tasks.Go(func() {
		defer close(clientLeft)
		carryUp(client, stream)
	})
	tasks.Go(func() {
		<-ctx.Done()
		_ = stream.Close()
		select {
		case <-clientLeft:
		case <-time.After(farewell):
		}
		_ = client.Close()
	})
	if closed := carryDown(client, stream); !closed {
		text := "the leader was lost; connect again"
		if r.ctx.Err() != nil {
			text = "this node is shutting down; connect again"
		}
		goodbye := &wire.ConnectionClose{Code: reply.ConnectionForced, Text: reply.ConnectionForced.String() + " - " + text}
		_ = client.SetWriteDeadline(time.Now().Add(farewell))
		_, _ = client.Write(wire.AppendMethod(nil, 0, goodbye))
	}
}

// carryUp reads the client until it is gone. It goes on when the stream has broken, since closing a
// connection with input unread would destroy the goodbye on its way out.
func carryUp(client, stream net.Conn) {
	chunk := make([]byte, idleBytes)
	for {
		_ = client.SetReadDeadline(time.Now().Add(keepAlive))
		n, err := client.Read(chunk[chunkHeadBytes:])
		binary.BigEndian.PutUint32(chunk, uint32(n)) // stillHere, after a timeout
		_, _ = stream.Write(chunk[:chunkHeadBytes+n])
		if err != nil && !isTimeout(err) {
			_, _ = stream.Write(binary.BigEndian.AppendUint32(nil, clientGone))
			return
		}
		switch {
		case n == stillHere && len(chunk) > idleBytes:
			chunk = make([]byte, idleBytes)
		case chunkHeadBytes+n == idleBytes && len(chunk) == idleBytes:
			chunk = make([]byte, relayBytes)
		}
	}
}

// carryDown passes on the leader's output in whole frames. It reports whether there is nothing more
// to say to the client: the leader has closed the connection properly, or the client is gone.
func carryDown(client, stream net.Conn) (closed bool) {
	pending := make([]byte, 0, idleBytes)
	for {
		if len(pending) == cap(pending) {
			pending = slices.Grow(pending, relayBytes)
		}
		n, err := stream.Read(pending[len(pending):cap(pending)])
		pending = pending[:len(pending)+n]
		whole, closing := wholeFrames(pending)
		closed = closed || closing
		if whole > 0 {
			_ = client.SetWriteDeadline(time.Now().Add(deafAfter))
			if _, err := client.Write(pending[:whole]); err != nil {
				// The leader should hear of it from carryUp, not from a broken stream. But one that has
				// blocked the client reads nothing, and would keep the stream for as long as its alarm lasts.
				_ = client.Close()
				_ = stream.SetReadDeadline(time.Now().Add(keepAlive))
				_, _ = io.Copy(io.Discard, stream)
				return true
			}
			busy := len(pending) == idleBytes
			pending = pending[:copy(pending, pending[whole:])]
			if busy {
				pending = slices.Grow(pending, relayBytes)
			}
		}
		if err != nil {
			return closed
		}
	}
}

// wholeFrames returns the size of the whole frames that data begins with, and whether one of them
// ends the connection.
func wholeFrames(data []byte) (size int, closing bool) {
	for len(data)-size >= wire.FrameOverhead {
		frame := data[size:]
		if string(frame[:len(wire.ProtocolHeader)]) == wire.ProtocolHeader { // the answer to a wrong protocol
			return size + len(wire.ProtocolHeader), true
		}
		payload := int(binary.BigEndian.Uint32(frame[3:]))
		if payload > len(frame)-wire.FrameOverhead {
			break
		}
		if wire.FrameType(frame[0]) == wire.FrameMethod {
			id := wire.MethodID(frame[wire.FrameHeadSize:][:payload])
			closing = closing || id == wire.IDConnectionClose || id == wire.IDConnectionCloseOk
		}
		size += payload + wire.FrameOverhead
	}
	return size, closing
}
