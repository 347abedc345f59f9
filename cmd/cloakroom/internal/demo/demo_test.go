package demo_test

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/demo"
)

func TestShopShowsAClaimASpyAndAChain(t *testing.T) {
	b := brokertest.New(t)
	shop, err := demo.Open(t.Context(), b.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer shop.Close()
	// A visitor may delete things, and the rest must go on.
	if err := b.Client().Delete(t.Context(), client.Queue{Name: "reminders"}); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	warnings := make(chan error, 20)
	var running sync.WaitGroup
	running.Go(func() { shop.Run(ctx, func(err error) { warnings <- err }) })
	defer running.Wait()
	defer stop()

	if err := <-warnings; !strings.Contains(err.Error(), "reminder handlers") {
		t.Errorf("the warning is %q", err)
	}
	if size, err := b.Receive("scans").Body.Size(ctx); err != nil || size < 2<<20 {
		t.Errorf("a scan has %d bytes: %v", size, err)
	}
	b.Advance(15 * time.Second)
	if m := b.Receive("stocktakes"); m.Headers["x-scheduled-at"] == nil {
		t.Errorf("a stocktake has the headers %v", m.Headers)
	}
	for m := b.Receive("lost-property"); m.To.Key != "voucher.redeemed"; {
		m = b.Receive("lost-property")
	}
	for entry, err := range b.Client().Journal("orders").Follow(ctx, client.Spy{AppSpecific: []uint32{demo.LargeOrder}}) {
		var order demo.Order
		if err != nil || entry.Decode(ctx, &order) != nil || order.Euros < 500 {
			t.Errorf("the spy saw %+v: %v", order, err)
		}
		break
	}
}

func TestListenPassesOverATakenPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	l, err := demo.Listen(taken.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if address := l.Addr().(*net.TCPAddr); !address.IP.IsLoopback() || address.String() == taken.Addr().String() {
		t.Errorf("it listens on %s", address)
	}
}
