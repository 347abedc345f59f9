package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/oauth"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Guest is the user that a new broker has, and that may log in only from loopback.
const Guest = "guest"

// FirstDefinitions returns what a new broker starts with. Guest's password is no secret, so it
// does not get the slow hash.
func FirstDefinitions() *state.Define {
	return &state.Define{
		Users:       []state.User{{Name: Guest, PasswordHash: auth.Hash(auth.RabbitSHA256, Guest), Algorithm: auth.RabbitSHA256, Tags: []string{"administrator"}}},
		VHosts:      []state.VHostDef{{Name: "/", Description: "Default virtual host"}},
		Permissions: []state.Permission{{VHost: "/", User: Guest, Configure: ".*", Write: ".*", Read: ".*"}},
	}
}

// An Identity is a user who has logged in.
type Identity struct {
	Name string
	Tags []string
	// Token is nil for a user of the broker's own.
	Token *Token `cbor:",omitempty"`
	// passwordHash is the one that the login passed.
	passwordHash string
	// certified means that a client certificate stood in for it.
	certified bool
}

func identityOfUser(u *state.User) Identity {
	return Identity{Name: u.Name, Tags: u.Tags, passwordHash: u.PasswordHash}
}

// Has reports whether the user had the tag at login.
func (id Identity) Has(tag string) bool { return slices.Contains(id.Tags, tag) }

// The refusals of a login.
var (
	ErrBadLogin    = refusal.Errorf(refusal.Forbidden, "Login was refused: the user name or the password is wrong")
	ErrThrottled   = refusal.Errorf(refusal.Forbidden, "Login was refused: too many failures for this user from this address; wait a few seconds")
	ErrRemoteGuest = refusal.Errorf(refusal.Forbidden, "Login was refused: user '%s' can only connect via localhost", Guest)
)

const (
	// A user may fail this often in a row from one address, and then once in each interval.
	failedLoginBurst    = 10
	failedLoginInterval = 3 * time.Second
	rememberedLogins    = 10_000
)

type attempter struct {
	user [sha256.Size]byte // a name can be long
	from netip.Addr
}

// Logins checks passwords by a node's own copy of the state. It is safe for concurrent use.
type Logins struct {
	state    *state.Machine
	key      []byte
	verified *lru.Cache[string, struct{}] // spares HTTP requests the slow hash
	failures *lru.Cache[attempter, *rate.Limiter]
	line     *auth.Line
	issuer   *oauth.Issuer // nil without OAuth
}

// NewLogins returns a Logins that remembers nothing yet.
func NewLogins(m *state.Machine) *Logins {
	l := &Logins{state: m, key: []byte(rand.Text()), line: auth.NewLine(runtime.GOMAXPROCS(0))}
	l.verified, _ = lru.New[string, struct{}](rememberedLogins) // fails only on a size below 1
	l.failures, _ = lru.New[attempter, *rate.Limiter](rememberedLogins)
	return l
}

// user returns one with no name and no password if there is none.
func (l *Logins) user(name string) *state.User { return cmp.Or(l.state.User(name), &state.User{}) }

// Login checks a password, or a token in its place. ctx bounds the wait for its turn.
func (l *Logins) Login(ctx context.Context, name, password string, from netip.Addr) (Identity, error) {
	if l.IsToken(password) {
		return l.LoginByToken(ctx, password)
	}
	user, from := l.user(name), from.Unmap()
	if err := l.verify(ctx, user, password, attempter{sha256.Sum256([]byte(name)), from}); err != nil {
		return Identity{}, err
	}
	if name == Guest && !from.IsLoopback() {
		return Identity{}, ErrRemoteGuest
	}
	return identityOfUser(user), nil
}

func (l *Logins) throttled(who attempter) bool {
	limiter, ok := l.failures.Get(who)
	return ok && limiter.Tokens() < 1
}

func (l *Logins) verify(ctx context.Context, u *state.User, password string, who attempter) (err error) {
	if l.isTicket(u.Name, password) {
		return nil
	}
	if l.throttled(who) {
		return ErrThrottled
	}
	mac := hmac.New(sha256.New, l.key)
	_, _ = fmt.Fprintf(mac, "%q%q%s", u.Algorithm, u.PasswordHash, password)
	proof := string(mac.Sum(nil))
	if u.Algorithm == auth.Slow && !l.verified.Contains(proof) {
		leave, stopped := l.line.Enter(ctx, auth.Attempt{User: u.Name, From: who.from})
		if stopped != nil {
			return refusal.Errorf(refusal.Unavailable, "the login was given up before its turn came: connect again")
		}
		defer func() { leave(errors.Is(err, ErrBadLogin)) }()
		if l.throttled(who) { // by attempts that were ahead in the line
			return ErrThrottled
		}
	}
	if _, known := l.verified.Get(proof); known || auth.Verify(u.Algorithm, u.PasswordHash, password) {
		l.verified.Add(proof, struct{}{})
		return nil
	}
	l.failures.ContainsOrAdd(who, rate.NewLimiter(rate.Every(failedLoginInterval), failedLoginBurst))
	if limiter, ok := l.failures.Get(who); ok {
		limiter.Allow()
	}
	return ErrBadLogin
}

// Renew gives an earlier login the user's present tags. It fails if their password has changed since,
// or their token has ended.
func (l *Logins) Renew(id Identity) (Identity, error) {
	if id.Token != nil && id.Token.Left() <= 0 {
		return Identity{}, badToken("has expired")
	}
	if id.Token != nil {
		return id, nil
	}
	user := l.user(id.Name)
	if id.certified && user.Name != "" {
		id.Tags = user.Tags
		return id, nil
	}
	if id.passwordHash == "" || id.passwordHash != user.PasswordHash {
		return Identity{}, ErrBadLogin
	}
	return identityOfUser(user), nil
}
