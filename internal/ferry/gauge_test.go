package ferry

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPumpThatWasRefusedKeepsItsReasonUntilAMessageIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGauge(slog.New(slog.DiscardHandler))
		g.failed("max-bytes is reached", true)
		g.connected(Conn{}, Conn{})
		g.took()
		for range 60 { // a large body, which will be refused at its end
			time.Sleep(time.Second)
			_, _ = g.Write(nil)
			if r := g.Read(); r.Running || r.Failure != "max-bytes is reached" || r.Blocked != "" {
				t.Fatalf("got %+v", r)
			}
		}
		g.count([]Answer{{Tag: 1}})
		if r := g.Read(); !r.Running || r.Failure != "" {
			t.Errorf("got %+v", r)
		}
	})
}

func TestAPumpWhoseDestinationFallsSilentIsBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGauge(slog.New(slog.DiscardHandler))
		g.connected(Conn{}, Conn{})
		time.Sleep(time.Hour)
		g.took()
		if r := g.Read(); r.Blocked != "" {
			t.Errorf("after a lull: %+v", r)
		}
		time.Sleep(stallTime)
		if r := g.Read(); !strings.Contains(r.Blocked, "confirmed anything for 15s") {
			t.Errorf("with no confirm: %+v", r)
		}
		g.count([]Answer{{Tag: 1}})
		time.Sleep(time.Hour)
		if r := g.Read(); r.Blocked != "" || !r.Running {
			t.Errorf("with nothing under way: %+v", r)
		}
	})
}
