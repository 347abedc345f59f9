package amqp

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestAClientThatWasLeftUnreadIsNotToBlameForItsLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		defer client.Close()
		c := newConn(&Config{}, &crowd{}, server)
		defer c.out.finish(nil)
		c.pulse.start(10*time.Second, func() error { return nil }, c.Disconnect)
		defer c.pulse.stop()
		time.Sleep(11 * time.Second)
		if !c.pulse.leftUnread() {
			t.Error("it is blamed although the broker has not read from it")
		}
		go func() { _, _ = c.in.Next() }()
		time.Sleep(11 * time.Second)
		if c.pulse.leftUnread() {
			t.Error("it is excused although the broker has long been reading again")
		}
	})
}
