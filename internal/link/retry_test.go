package link

import (
	"testing"
	"time"
)

func TestPausesStartAfreshOnlyAfterAConnectionThatServed(t *testing.T) {
	for name, c := range map[string]struct {
		conn Conn
		want time.Duration
	}{
		"dropped at once": {Conn{opened: time.Now().Add(time.Hour)}, time.Second}, // however slowly this test runs
		"brief but used":  {Conn{opened: time.Now(), worked: true}, 0},
		"idle for long":   {Conn{opened: time.Now().Add(-time.Minute)}, 0},
	} {
		backoff := Backoff{pause: time.Second}
		if backoff.Lost(&c.conn); backoff.pause != c.want {
			t.Errorf("%s: the pause is %v, want %v", name, backoff.pause, c.want)
		}
	}
}
