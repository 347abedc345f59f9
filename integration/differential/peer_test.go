//go:build rabbitmq && unix

package differential

import (
	"fmt"
	"hash/crc32"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// Steps go on one channel, and the queues are looked at on another.
const working, looking = 1, 2

// A peer is a connection to one of the two brokers. It opens again whatever the broker closes.
type peer struct {
	t       *testing.T
	address string
	socket  net.Conn // nil after the broker has closed it
	in      *wire.Reader
	open    [looking + 1]bool
	// heard is what the broker has said on the working channel since the step began.
	heard []string
	// reason is the text of its last refusal, which is shown and not compared.
	reason string
}

func (p *peer) connect() {
	var err error
	p.socket, err = net.Dial("tcp", p.address)
	check(p.t, err)
	p.in, p.open = wire.NewReader(p.socket), [looking + 1]bool{}
	p.write([]byte(wire.ProtocolHeader))
	p.next()
	capabilities := field.Table(nil).Append("consumer_cancel_notify", field.Bool(true))
	p.write(wire.AppendMethod(nil, 0, &wire.ConnectionStartOk{
		ClientProperties: field.Table(nil).Append("capabilities", field.Nested(capabilities)),
		Mechanism:        "PLAIN", Response: "\x00guest\x00guest", Locale: "en_US",
	}))
	p.next()
	p.write(wire.AppendMethod(nil, 0, &wire.ConnectionTuneOk{ChannelMax: 10, FrameMax: wire.DefaultFrameMax}))
	p.write(wire.AppendMethod(nil, 0, &wire.ConnectionOpen{VirtualHost: "/"}))
	p.next()
}

func (p *peer) hangUp() {
	if p.socket != nil {
		_ = p.socket.Close()
		p.socket = nil
	}
}

func (p *peer) write(frames []byte) {
	check(p.t, p.socket.SetDeadline(time.Now().Add(daemon.Patience)))
	_, err := p.socket.Write(frames)
	check(p.t, err)
}

func (p *peer) next() wire.Frame {
	frame, err := p.in.Next()
	check(p.t, err)
	return frame
}

// send opens the channel if need be, and sends the frames.
func (p *peer) send(channel uint16, frames []byte) {
	if p.socket == nil {
		p.connect()
	}
	if !p.open[channel] {
		p.open[channel] = true
		p.write(wire.AppendMethod(nil, channel, &wire.ChannelOpen{}))
		p.await(channel, wire.IDChannelOpenOk)
	}
	if p.socket != nil {
		p.write(frames)
	}
}

// await reads up to a method with the id, and returns it. It returns nil if the broker closes the channel first.
func (p *peer) await(channel uint16, id wire.ID) wire.Method {
	for p.socket != nil && p.open[channel] {
		frame := p.next()
		method, err := wire.ParseMethod(frame.Payload)
		check(p.t, err)
		if frame.Channel == channel && wire.IDOf(method) == id {
			return method
		}
		p.hear(frame.Channel, method)
	}
	return nil
}

func (p *peer) hear(channel uint16, method wire.Method) {
	said := describe(method)
	switch m := method.(type) {
	case *wire.ConnectionClose:
		said, p.reason = fmt.Sprint("connection.close ", int(m.Code)), m.Text
		p.write(wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
		p.hangUp()
	case *wire.ChannelClose:
		said, p.open[channel] = fmt.Sprint("channel.close ", int(m.Code)), false
		p.write(wire.AppendMethod(nil, channel, &wire.ChannelCloseOk{}))
		if channel == working {
			p.reason = m.Text
		}
	case *wire.BasicDeliver, *wire.BasicGetOk, *wire.BasicReturn:
		said += " " + p.content()
	case *wire.BasicAck: // each is of one publish, so multiple means nothing
		said = fmt.Sprint("basic.ack ", m.DeliveryTag)
	case *wire.BasicNack:
		said = fmt.Sprint("basic.nack ", m.DeliveryTag)
	}
	if channel != looking {
		p.heard = append(p.heard, madeUpName.ReplaceAllString(said, "$1"))
	}
}

var madeUpName = regexp.MustCompile(`(amq\.(?:gen-|ctag-))[\w-]+`)

func (p *peer) content() string {
	size, raw, err := wire.ParseHeader(p.next().Payload)
	check(p.t, err)
	described := describeProperties(raw)
	var body []byte
	for uint64(len(body)) < size {
		body = append(body, p.next().Payload...)
	}
	return fmt.Sprintf("%s body:%d/%08x", described, size, crc32.ChecksumIEEE(body))
}

// do carries out a step. A method that changes nothing follows it, whose answer shows that it has been handled.
func (p *peer) do(s step) {
	p.heard, p.reason = nil, ""
	frames := wire.AppendMethod(nil, working, s.method)
	if is[*wire.ChannelClose](s) {
		p.send(working, frames)
		p.await(working, wire.IDChannelCloseOk)
		p.open[working] = false
		return
	}
	if s.properties != nil {
		frames = wire.AppendBody(wire.AppendHeader(frames, working, uint64(len(s.body)), s.properties), working, s.body, wire.DefaultFrameMax)
	}
	p.send(working, frames)
	if is[*wire.TxCommit](s) && p.await(working, wire.IDTxCommitOk) != nil { // RabbitMQ allows no method until then
		p.heard = append(p.heard, "tx.commit-ok")
	}
	p.catchUp()
}

func (p *peer) catchUp() {
	if p.socket != nil && p.open[working] {
		p.write(wire.AppendMethod(nil, working, &wire.ChannelFlow{Active: true}))
		p.await(working, wire.IDChannelFlowOk)
	}
}

// An outcome is what a broker has said to a step, and how its queues stand afterwards.
type outcome struct{ said, queues string }

func (p *peer) outcome(queues []string) outcome {
	var standings []string
	for i, name := range queues {
		p.send(looking, wire.AppendMethod(nil, looking, &wire.QueueDeclare{Queue: name, Passive: true}))
		if found, ok := p.await(looking, wire.IDQueueDeclareOk).(*wire.QueueDeclareOk); ok {
			standings = append(standings, fmt.Sprintf("#%d has %d for %d", i, found.MessageCount, found.ConsumerCount))
		}
	}
	p.catchUp()
	return outcome{strings.Join(slices.Sorted(slices.Values(p.heard)), "; "), strings.Join(standings, ", ")}
}

func describe(method wire.Method) string {
	_, fields, _ := strings.Cut(fmt.Sprintf("%+v", method), "{")
	return fmt.Sprintf("%v %q", wire.IDOf(method), strings.TrimSuffix(fields, "}"))
}

func describeProperties(raw []byte) string {
	var p message.Properties
	if err := p.Parse(raw); err != nil {
		return err.Error()
	}
	headers := describeTable(p.Headers)
	p.Headers = nil
	return fmt.Sprintf("%q headers:%s", p.Append(nil), headers)
}

// describeTable leaves out the order of the entries, and the time of a death.
func describeTable(t field.Table) string {
	var entries []string
	for name, v := range t.All() {
		if string(name) != "time" {
			entries = append(entries, fmt.Sprintf("%q=%s", name, describeValue(v)))
		}
	}
	slices.Sort(entries)
	return "{" + strings.Join(entries, " ") + "}"
}

func describeValue(v field.Value) string {
	if t, ok := v.Table(); ok {
		return describeTable(t)
	}
	if items, ok := v.Array(); ok {
		described := make([]string, len(items))
		for i, item := range items {
			described[i] = describeValue(item)
		}
		return "[" + strings.Join(described, " ") + "]"
	}
	return fmt.Sprintf("%s:%q", v.TypeName(), v)
}
