package amqp_test

import (
	"net"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

// A pipe spares the fuzzer a port for each input.
type pipe struct{ net.Conn }

func (pipe) RemoteAddr() net.Addr { return loopback }

// script turns frames into the fuzzer's form, in which any bytes are well framed: a type, a channel,
// a length of one byte, and the payload.
func script(frames []byte) (compact []byte) {
	for len(frames) > 0 {
		size := int(frames[wire.FrameHeadSize-1])
		compact = append(append(compact, frames[0], frames[2], byte(size)), frames[wire.FrameHeadSize:][:size]...)
		frames = frames[size+wire.FrameOverhead:]
	}
	return compact
}

func methods(channel uint16, list ...wire.Method) (frames []byte) {
	for _, m := range list {
		frames = wire.AppendMethod(frames, channel, m)
	}
	return frames
}

func appendFrame(frames []byte, kind wire.FrameType, channel uint16, payload []byte) []byte {
	return wire.AppendFrameEnd(append(wire.AppendFrameHead(frames, kind, channel, len(payload)), payload...))
}

func seedSessions(f *testing.F) {
	arguments := field.Table(nil).Append("x-retry-delays", field.String("1ms")).Append("x-journal", field.Bool(true)).
		Append("x-max-length", field.String("3")).Append("x-dead-letter-exchange", field.String("amq.topic"))
	headers := field.Table(nil).Append("x-expires-at", field.String("99999999999999")).Append("x-app-specific", field.String("7"))
	properties := append([]byte{0x20, 0, 0, 0, 0, byte(len(headers))}, headers...)
	publish := appendFrame(wire.AppendHeader(methods(1, &wire.BasicPublish{Exchange: "x", RoutingKey: "k", Mandatory: true}), 1, 2, properties), wire.FrameBody, 1, []byte("hi"))
	setUp := methods(1, &wire.QueueDeclare{Queue: "q", Exclusive: true, Arguments: arguments},
		&wire.ExchangeDeclare{Exchange: "x", Type: "topic", AutoDelete: true}, &wire.QueueBind{Queue: "q", Exchange: "x", RoutingKey: "#.k"})
	for _, session := range [][2][]wire.Method{
		{{&wire.ConfirmSelect{}}, {&wire.BasicGet{Queue: "q"}, &wire.BasicNack{DeliveryTag: 1, Requeue: true}, &wire.QueuePurge{Queue: "q"}}},
		{{&wire.TxSelect{}}, {&wire.TxCommit{}, &wire.BasicGet{Queue: "q"}, &wire.BasicAck{DeliveryTag: 1}, &wire.TxRollback{}}},
		{{&wire.BasicQos{PrefetchCount: 1}, &wire.BasicConsume{Queue: "q"}}, {&wire.BasicConsume{Queue: "q;journal"}, &wire.BasicRecover{Requeue: true}, &wire.QueueDelete{Queue: "q"}}},
	} {
		f.Add(append(append(append(script(setUp), script(methods(1, session[0]...))...), script(publish)...), script(methods(1, session[1]...))...))
	}
}

// FuzzSession requires a broker to answer any frames with whole frames, to let the client go, and to live on.
func FuzzSession(f *testing.F) {
	listener := netqueue.New(loopback)
	b, err := broker.Open(broker.Config{InMemory: true, Listener: listener})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = b.Close() })
	seedSessions(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		out := append([]byte(wire.ProtocolHeader), methods(0,
			&wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest"}, &wire.ConnectionTuneOk{}, &wire.ConnectionOpen{VirtualHost: "/"})...)
		for out = append(out, methods(1, &wire.ChannelOpen{})...); len(input) >= 3; {
			payload := input[3:min(len(input), 3+int(input[2]))]
			out, input = appendFrame(out, wire.FrameType(input[0]), uint16(input[1]), payload), input[3+len(payload):]
		}
		client, server := net.Pipe()
		listener.Offer(pipe{server})
		_ = client.SetDeadline(time.Now().Add(time.Minute))
		written := make(chan struct{})
		go func() {
			defer close(written)
			_, _ = client.Write(append(out, methods(0, &wire.ConnectionClose{})...)) // the broker may hang up first
		}()
		defer func() { _ = client.Close(); <-written }()
		in := wire.NewReader(client)
		in.SetFrameMax(wire.DefaultFrameMax)
		for opened := false; ; {
			frame, err := in.Next()
			if err != nil {
				t.Fatalf("the connection ended with no goodbye: %v; the broker: %v", err, b.Err())
			}
			if frame.Type != wire.FrameMethod {
				continue
			}
			switch wire.MethodID(frame.Payload) {
			case wire.IDConnectionOpenOk:
				opened = true
			case wire.IDConnectionClose, wire.IDConnectionCloseOk:
				if !opened || b.Err() != nil || string(frame.Payload[4:min(6, len(frame.Payload))]) == "\x02\x1d" { // 541, an internal error
					t.Fatalf("closed with %q; the broker: %v", frame.Payload, b.Err())
				}
				return
			}
		}
	})
}
