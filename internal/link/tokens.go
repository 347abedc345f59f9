package link

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

const (
	// A source is asked again when half of what is left of its token has passed, but not sooner than
	// shortestAskPause. One that caches gives a new token only shortly before the end.
	shortestAskPause = 200 * time.Millisecond
	// blindAskPause is for a token whose end is not known, or seems to have passed.
	blindAskPause = 5 * time.Second
)

// Tokens shares a source of OAuth 2 tokens among a client's connections and requests. It is safe for concurrent use.
type Tokens struct {
	source oauth2.TokenSource
	logger *slog.Logger
	worked atomic.Bool // a broker has let one of them in

	mu      sync.Mutex
	token   string    // empty if there is none to use
	endsAt  time.Time // zero if it is not known
	askAt   time.Time
	asking  chan struct{} // closed when the source has answered; nil unless it is being asked
	failure error         // of the last time that it was
}

// NewTokens does not ask the source yet.
func NewTokens(source oauth2.TokenSource, logger *slog.Logger) *Tokens {
	return &Tokens{source: source, logger: logger}
}

// Get returns a token to log in with. It waits for the source only if it has none that still lasts.
func (t *Tokens) Get(ctx context.Context) (string, error) {
	t.mu.Lock()
	answered, token := t.askIfDue(), t.usable()
	t.mu.Unlock()
	if token != "" {
		return token, nil
	}
	return t.await(ctx, answered)
}

// usable needs mu.
func (t *Tokens) usable() string {
	if !t.endsAt.IsZero() && !time.Now().Before(t.endsAt) {
		return ""
	}
	return t.token
}

// askIfDue returns nil unless the source is being asked. It needs mu.
func (t *Tokens) askIfDue() <-chan struct{} {
	if t.asking == nil && (t.usable() == "" || !time.Now().Before(t.askAt)) {
		t.asking = make(chan struct{})
		go t.ask() // a source takes no context, so no one can wait for its end
	}
	return t.asking
}

func (t *Tokens) ask() {
	given, err := t.source.Token()
	if err == nil && (given == nil || given.AccessToken == "") {
		err = errors.New("it gave no token")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.token, t.endsAt = given.AccessToken, endOf(given)
	} else if t.failure == nil && t.usable() != "" {
		t.logger.Warn("the token source failed, and is asked again before the token ends", "error", err)
	}
	pause := blindAskPause
	if left := time.Until(t.endsAt); left > 0 {
		pause = max(left/2, shortestAskPause)
	}
	close(t.asking)
	t.asking, t.failure, t.askAt = nil, err, time.Now().Add(pause)
}

func (t *Tokens) await(ctx context.Context, answered <-chan struct{}) (string, error) {
	if answered != nil {
		select {
		case <-answered:
		case <-ctx.Done():
			return "", fmt.Errorf("the token source has not answered: %w", context.Cause(ctx))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.failure != nil && t.usable() == "":
		return "", fmt.Errorf("the token source failed: %w", t.failure)
	case t.token == "":
		return "", errors.New("the token has just been refused")
	}
	return t.token, nil
}

// endOf returns the earlier of what the source and the token say. An end that has passed is left out: this
// machine's clock may be wrong, and the broker decides.
func endOf(token *oauth2.Token) (end time.Time) {
	var claims struct{ Exp float64 }
	if parts := strings.Split(token.AccessToken, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims) // what cannot be read says nothing
	}
	for _, at := range []time.Time{token.Expiry, time.Unix(int64(claims.Exp), 0)} {
		if time.Until(at) > 0 && (end.IsZero() || at.Before(end)) {
			end = at
		}
	}
	return end
}

// Refused drops a token that the broker has refused, and returns the error to go on with. That is Final only if
// no token of the source has ever worked. Otherwise the next one may, or this one once the broker has its key.
func (t *Tokens) Refused(token string, refusal error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token == token {
		t.token = ""
	}
	if t.worked.Load() {
		return errors.New(refusal.Error())
	}
	return refusal
}

// keepRenewed sends each new token on a connection that has just been opened, until stop is called.
func (t *Tokens) keepRenewed(conn *Conn) (stop func()) {
	t.worked.Store(true)
	ctx, cancel := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sent := conn.token; ; {
			t.mu.Lock()
			answered := t.askIfDue()
			t.mu.Unlock()
			if token, err := t.await(ctx, answered); err == nil && token != sent {
				conn.Send(&wire.ConnectionUpdateSecret{NewSecret: token, Reason: "renewal"})
				sent = token
			}
			if !wakeup.Sleep(ctx, t.untilDue()) {
				return
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

func (t *Tokens) untilDue() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(time.Until(t.askAt), shortestAskPause)
}

func answersRenewal(f wire.Frame) bool {
	return f.Channel == 0 && f.Type == wire.FrameMethod && wire.MethodID(f.Payload) == wire.IDConnectionUpdateSecretOk
}
