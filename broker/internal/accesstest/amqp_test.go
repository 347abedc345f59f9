package accesstest

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// A method is a row of the table.
type method struct {
	needs need
	send  wire.Method
	// after comes first on the channel.
	after wire.Method
	// code is what one who has the rights gets, if that is no success.
	code reply.Code
}

func TestEveryMethodHasARow(t *testing.T) {
	t.Parallel()
	for class := range wire.ID(1000) {
		for number := range wire.ID(256) {
			id := class<<16 | number
			listed := func(m wire.Method) bool { return wire.IDOf(m) == id }
			if strings.HasPrefix(id.String(), "method ") || slices.ContainsFunc(outOfPlace, listed) {
				continue
			}
			if !slices.ContainsFunc(methods, func(row method) bool { return listed(row.send) }) {
				t.Errorf("%s has no row in methods_test.go: say what it needs", id)
			}
		}
	}
}

// hungUp stands in for a reply code when the connection ends without one.
const hungUp reply.Code = 1

type connection struct {
	socket  net.Conn
	in      *wire.Reader
	channel uint16 // the latest
}

func (s *scene) dial(p proof) *connection {
	socket, err := net.Dial("tcp", s.address)
	check(s.t, err)
	check(s.t, socket.SetDeadline(time.Now().Add(5*time.Minute))) // only to end a test that hangs
	if p.tls != nil {
		socket = tls.Client(socket, p.tls)
	}
	_, _ = socket.Write([]byte(wire.ProtocolHeader)) // the next read sees any failure
	return &connection{socket: socket, in: wire.NewReader(socket)}
}

func (c *connection) close() { _ = c.socket.Close() }

// exchange sends frames, and reads up to the method that is wanted. It returns the code of a refusal, or 0.
func (c *connection) exchange(frames []byte, channel uint16, wanted wire.ID) reply.Code {
	_, _ = c.socket.Write(frames) // the next read sees any failure
	for {
		frame, err := c.in.Next()
		if err != nil {
			return hungUp
		}
		if frame.Type != wire.FrameMethod {
			continue
		}
		got, _ := wire.ParseMethod(frame.Payload)
		switch m := got.(type) {
		case *wire.ConnectionClose:
			return m.Code
		case *wire.ChannelClose:
			_, _ = c.socket.Write(wire.AppendMethod(nil, frame.Channel, &wire.ChannelCloseOk{}))
			return m.Code
		}
		if frame.Channel == channel && wire.MethodID(frame.Payload) == wanted {
			return 0
		}
	}
}

func framesOf(channel uint16, all ...wire.Method) (frames []byte) {
	for _, m := range all {
		if m == nil {
			continue
		}
		frames = wire.AppendMethod(frames, channel, m)
		if wire.IDOf(m) == wire.IDBasicPublish {
			frames = wire.AppendHeader(frames, channel, 0, []byte{0, 0})
		}
	}
	return frames
}

// enter logs in, and opens the scene's virtual host.
func (s *scene) enter(p proof) (*connection, reply.Code) {
	c := s.dial(p)
	code := c.exchange(framesOf(0, &wire.ConnectionStartOk{Mechanism: p.mechanism, Response: p.response}), 0, wire.IDConnectionTune)
	if code == 0 {
		code = c.exchange(framesOf(0, &wire.ConnectionTuneOk{}, &wire.ConnectionOpen{VirtualHost: "team"}), 0, wire.IDConnectionOpenOk)
	}
	return c, code
}

func (c *connection) name(s *scene) string { return c.socket.LocalAddr().String() + " -> " + s.address }

func (s *scene) hasResident() bool {
	return s.resident != nil && s.ask(guest, "GET /api/connections/"+url.PathEscape(s.resident.name(s)), "").status == http.StatusOK
}

// keepResident sees to it that there is a connection with a channel and a consumer.
func (s *scene) keepResident() {
	if s.hasResident() {
		return
	}
	s.resident, _ = s.enter(guest)
	s.t.Cleanup(s.resident.close)
	if code := s.resident.exchange(framesOf(1, &wire.ChannelOpen{}, &wire.BasicConsume{Queue: "private-groups"}), 1, wire.IDBasicConsumeOk); code != 0 {
		s.t.Fatalf("guest's connection: %d", code)
	}
}

// try sends a row on a channel of its own, and closes that.
func (c *connection) try(row method) reply.Code {
	c.channel++
	opening, closing := framesOf(c.channel, &wire.ChannelOpen{}, row.after), framesOf(c.channel, &wire.ChannelClose{})
	frames := slices.Concat(opening, framesOf(c.channel, row.send), framesOf(c.channel, &wire.ChannelFlow{Active: true}))
	switch id := wire.IDOf(row.send); {
	case id == wire.IDChannelClose:
		return c.exchange(slices.Concat(opening, closing), c.channel, wire.IDChannelCloseOk)
	case id == wire.IDConnectionClose:
		return c.exchange(framesOf(0, row.send), 0, wire.IDConnectionCloseOk)
	case id.Class() == wire.IDConnectionClose.Class():
		frames = slices.Concat(opening, framesOf(0, row.send), framesOf(c.channel, &wire.ChannelFlow{Active: true}))
	}
	if code := c.exchange(append(frames, framesOf(c.channel, &wire.BasicRecover{Requeue: true})...), c.channel, wire.IDBasicRecoverOk); code != 0 {
		return code
	}
	return c.exchange(closing, c.channel, wire.IDChannelCloseOk)
}

func (s *scene) tryMethods(v visitor) {
	c, code := s.enter(v.proof)
	defer func() { c.close() }()
	switch {
	case v.rights == 0 && (code == reply.AccessRefused || code == hungUp && v.proof.tls != nil):
		return
	case v.rights != 0 && !v.has(member) && code == reply.NotAllowed:
		return
	case !v.has(member) || code != 0:
		s.t.Errorf("%s logs in with the code %d", v.name, code)
		return
	}
	for _, row := range methods {
		s.restore()
		want := row.code
		if !v.has(row.needs) {
			want = reply.AccessRefused
		}
		if wire.IDOf(row.send) == wire.IDConnectionUpdateSecret {
			row.send = &wire.ConnectionUpdateSecret{NewSecret: v.proof.token}
		}
		got := c.try(row)
		if got != want {
			s.t.Errorf("%s %+v, as %s: got the code %d, want %d", wire.IDOf(row.send), row.send, v.name, got, want)
		}
		s.changed = got == 0 && row.needs != member
		if got == hungUp || got.ClosesConnection() || wire.IDOf(row.send) == wire.IDConnectionClose {
			c.close()
			c, _ = s.enter(v.proof)
		}
	}
	if v.name == mightiest.name() {
		s.tryWhatIsOutOfPlace(v)
	}
}

func (s *scene) tryWhatIsOutOfPlace(v visitor) {
	for _, m := range outOfPlace {
		c, _ := s.enter(v.proof)
		if code := c.try(method{send: m}); code == hungUp || !code.ClosesConnection() {
			s.t.Errorf("%s, as %s: got the code %d, want the end of the connection", wire.IDOf(m), v.name, code)
		}
		c.close()
	}
}

func TestNoMethodWorksBeforeALogin(t *testing.T) {
	t.Parallel()
	s, all := newScene(t), slices.Clone(outOfPlace)
	for _, row := range methods {
		all = append(all, row.send)
	}
	for _, m := range all {
		for channel := range uint16(2) {
			c := s.dial(proof{})
			code := c.exchange(slices.Concat(framesOf(channel, m), framesOf(0, &wire.ConnectionOpen{VirtualHost: "team"})), 0, wire.IDConnectionOpenOk)
			if code != hungUp && !code.ClosesConnection() {
				t.Errorf("%s on channel %d: got the code %d, want the end of the connection", wire.IDOf(m), channel, code)
			}
			c.close()
		}
	}
}
