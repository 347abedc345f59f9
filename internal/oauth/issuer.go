package oauth

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// refreshInterval is how often the keys are read, and so about how long a withdrawn one still works.
	refreshInterval = time.Minute
	// retryInterval takes its place while the issuer is down.
	retryInterval = 5 * time.Second
	// Tokens with unknown keys have the keys read this often in a row, and then once in each interval.
	unknownKeyBurst    = 3
	unknownKeyInterval = 5 * time.Second
	// keyPatience is how long such a token waits. Clients give a whole login little more.
	keyPatience = 4 * time.Second
)

// A Store keeps the keys for every node, and across restarts.
type Store interface {
	// Load returns "" if nothing has been saved.
	Load() string
	// Save does nothing on a node that does not lead.
	Save(keys string)
}

// endpoints are what the issuer's discovery document says.
type endpoints struct {
	Keys          string   `json:"jwks_uri"`
	Authorization string   `json:"authorization_endpoint"`
	Token         string   `json:"token_endpoint"`
	Scopes        []string `json:"scopes_supported"`
	AuthMethods   []string `json:"token_endpoint_auth_methods_supported"`
}

// An Issuer is an OpenID provider, as one node knows it. It is safe for concurrent use.
//
// It keeps the keys itself, because go-oidc's key set calls the issuer for every token that fails, keeps a
// withdrawn key until then, and cannot start from keys that were stored.
type Issuer struct {
	config  Config
	client  *http.Client
	store   Store
	logger  *slog.Logger
	nudge   chan struct{}
	nudges  *rate.Limiter
	signOns signOnLimits
	saving  sync.Mutex // keeps an older set from being saved after a newer

	mu        sync.Mutex
	endpoints *endpoints // nil until the issuer has answered
	keys      keySet
	// stored is the set that the store was last seen to have, and storedText its JSON.
	stored     keySet
	storedText string
	failure    error // of the latest reading
	// reading is closed when the reading under way ends, and wanted when the next one does. Each is nil if there is none.
	reading, wanted chan struct{}
}

// New returns an Issuer that reads keys only during Run. The config must have passed its Check.
func New(config Config, store Store, logger *slog.Logger) *Issuer {
	return &Issuer{
		config: config, client: newClient(config), store: store, logger: logger.With("issuer", config.Issuer),
		nudge: make(chan struct{}, 1), nudges: rate.NewLimiter(rate.Every(unknownKeyInterval), unknownKeyBurst),
		signOns: newSignOnLimits(), wanted: make(chan struct{}),
	}
}

// Realm differs between issuers whose tokens do not stand for each other.
func (i *Issuer) Realm() string { return i.config.Issuer + " " + i.config.Audience }

// Run keeps the keys fresh until ctx ends.
func (i *Issuer) Run(ctx context.Context) {
	for rediscover := true; ctx.Err() == nil; {
		pause := refreshInterval
		err := i.refresh(ctx, rediscover)
		if err != nil {
			pause = retryInterval
		}
		select {
		case <-i.nudge:
			rediscover = err != nil
		case <-time.After(pause):
			rediscover = true
		case <-ctx.Done():
		}
	}
}

func (i *Issuer) refresh(ctx context.Context, rediscover bool) error {
	i.mu.Lock()
	done := i.wanted
	if done == nil {
		done = make(chan struct{})
	}
	i.reading, i.wanted = done, nil
	where := i.endpoints
	i.mu.Unlock()
	defer close(done)

	var keys keySet
	var err error
	if rediscover {
		where, err = i.discover(ctx)
	}
	if err == nil {
		keys, err = i.readKeys(ctx, where.Keys)
	}
	if ctx.Err() == nil {
		i.note(where, keys, err)
		i.Share() // before the login that waits, so that a key which has let someone in outlasts this node
	}
	return err
}

func (i *Issuer) discover(ctx context.Context) (*endpoints, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, i.client), i.config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("discovery failed: %.300s", err.Error()) // which can hold a whole page
	}
	found := new(endpoints)
	return found, provider.Claims(found)
}

// note takes in the result of a reading.
func (i *Issuer) note(where *endpoints, keys keySet, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case err != nil && (i.failure == nil || i.endpoints == nil && where != nil):
		i.logger.Warn("the OAuth issuer's keys cannot be read: those that are known go on working", "error", err)
	case err == nil && (i.failure != nil || !keys.hasSameKeys(i.keys)):
		i.logger.Info("the OAuth issuer's keys were read", "keys", len(keys.Keys))
	}
	i.failure, i.reading = err, nil
	if where != nil {
		i.endpoints = where
	}
	if err == nil {
		i.keys = keys
	}
}

// current returns the newer of the keys that this node has read and those in the store, and the latter.
func (i *Issuer) current() (keys, stored keySet) {
	text := i.store.Load()
	i.mu.Lock()
	defer i.mu.Unlock()
	if text != i.storedText {
		i.storedText, i.stored = text, keySet{}
		readable := json.Unmarshal([]byte(text), &i.stored) == nil
		if readable && i.stored.Issuer == i.config.Issuer && i.stored.ReadAt.After(i.keys.ReadAt) {
			i.keys = i.stored
		}
	}
	return i.keys, i.stored
}

// Share saves the keys that this node has, unless the store has them. A new leader calls it.
func (i *Issuer) Share() {
	i.saving.Lock()
	defer i.saving.Unlock()
	if keys, stored := i.current(); len(keys.Keys) > 0 && !keys.hasSameKeys(stored) {
		text, _ := json.Marshal(keys) // keys that were decoded encode
		i.store.Save(string(text))
	}
}

// awaitReading has the issuer asked again, if the rate allows that, and waits a while for its answer.
func (i *Issuer) awaitReading(ctx context.Context) {
	i.mu.Lock()
	starting := i.endpoints == nil && i.failure == nil // the first reading will do
	if i.wanted == nil && !starting && i.nudges.Allow() {
		i.wanted = make(chan struct{})
		wakeup.Signal(i.nudge)
	}
	done := i.wanted
	if done == nil {
		done = i.reading
	}
	i.mu.Unlock()
	if done == nil {
		return
	}
	select {
	case <-done:
	case <-time.After(keyPatience):
	case <-ctx.Done():
	}
}

// Status returns how many keys are known, and whether the issuer has given them when it was last asked.
func (i *Issuer) Status() (keys int, up bool) {
	set, _ := i.current()
	i.mu.Lock()
	defer i.mu.Unlock()
	return len(set.Keys), i.endpoints != nil && i.failure == nil
}
