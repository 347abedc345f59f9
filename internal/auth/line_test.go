package auth

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const hashTime = 100 * time.Millisecond

// try takes a turn, and returns how long it waited for that.
func try(ctx context.Context, l *Line, user, from string, wrong bool) time.Duration {
	start := time.Now()
	leave, err := l.Enter(ctx, Attempt{user, netip.MustParseAddr(from)})
	waited := time.Since(start)
	if err == nil {
		time.Sleep(hashTime)
		leave(wrong)
	}
	return waited
}

func TestUsersWhoConnectAtOnceShareTheCores(t *testing.T) {
	for processors, cores := range map[int]int{1: 1, 2: 2, 16: 15} {
		synctest.Test(t, func(t *testing.T) {
			l, waits := NewLine(processors), make([]time.Duration, 150)
			for i := range waits {
				go func() { waits[i] = try(t.Context(), l, fmt.Sprint("user", i), "10.0.0.1", false) }()
			}
			time.Sleep(time.Hour)
			synctest.Wait()
			if got, want := slices.Max(waits), time.Duration(150/cores-1)*hashTime; got != want {
				t.Errorf("with %d processors the last waited %s, want %s", processors, got, want)
			}
		})
	}
}

func TestAFloodOfWrongPasswordsGoesLastAndGetsOneCore(t *testing.T) {
	for name, c := range map[string]struct {
		flooder func(i int) (user, from string)
		// within is how long the flood has to show itself.
		within time.Duration
	}{
		"one user from everywhere": {func(i int) (string, string) { return "bob", fmt.Sprintf("10.1.%d.%d", i/256, i%256) }, time.Second},
		"all users from one place": {func(i int) (string, string) { return fmt.Sprint("user", i%150), "10.1.0.1" }, 10 * time.Second},
		"from ann's own address":   {func(i int) (string, string) { return fmt.Sprint("user", i%20), "10.0.0.1" }, 2 * time.Second},
		"at ann herself":           {func(int) (string, string) { return "ann", "10.1.0.1" }, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := NewLine(2)
			ctx, stop := context.WithCancel(t.Context())
			for i := range 1500 {
				user, from := c.flooder(i)
				go try(ctx, l, user, from, true)
			}
			time.Sleep(c.within + hashTime/2)
			l.mu.Lock()
			cores := len(l.running)
			l.mu.Unlock()
			if waited := try(ctx, l, "ann", "10.0.0.1", false); waited > hashTime || cores != 1 {
				t.Errorf("%s: ann waited %s, and the flood had %d cores", name, waited, cores)
			}
			stop()
			time.Sleep(time.Second)
		})
	}
}
