package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/cloakroom-mq/cloakroom/blobstore/internal/remote"
)

const (
	credentialsTime = 5 * time.Second
	// askInterval is the least time between two questions to a source.
	askInterval = time.Second
	// searchInterval is the time between searches for a source, while requests go unsigned.
	searchInterval = 10 * time.Second
	// warnInterval is the time between warnings of a source that keeps failing.
	warnInterval = time.Minute
)

// A source is one place where credentials may be.
type source struct {
	name string
	credentials.Provider
	// unused reports whether an error means only that this machine keeps no credentials there.
	unused func(error) bool
}

// findSources lists them in the order of AWS's own SDKs.
func findSources(amazon bool) []source {
	never := func(error) bool { return false }
	sources := []source{
		{"the AWS_* variables", &credentials.EnvAWS{}, never},
		{"the shared credentials file", &credentials.FileAWSCredentials{}, noProfile},
	}
	// The library knows neither AWS's switch for the metadata service nor a time limit for it.
	role := &credentials.IAM{Client: &http.Client{Timeout: credentialsTime}}
	switch {
	case cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != "":
		return append(sources, source{"the role of the pod or task", role, never})
	case !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		// A server of one's own may need no credentials, on a machine that has no metadata service.
		return append(sources, source{"the role of the instance", role, func(error) bool { return !amazon }})
	}
	return sources
}

// noProfile has to go by the text of the errors for a missing section and a missing home, which have no type.
func noProfile(err error) bool {
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		strings.HasSuffix(err.Error(), "does not exist") || strings.HasSuffix(err.Error(), "is not defined")
	return absent && os.Getenv("AWS_PROFILE") == ""
}

// quotedLine matches the errors with which the reader of the credentials file quotes a line, and so perhaps a secret.
var quotedLine = regexp.MustCompile(`(?s)(delimiter not found|empty key name|missing closing key quote|unclosed section).*`)

// A keyring is the store's credentials.Provider. The library's own chain drops every error, and then
// sends unsigned requests, even though the credentials that it set out to renew are still good.
//
// It keeps to the first source that gave credentials, so an outage never changes the node's identity,
// and renews them in the background, so no request waits while they last.
type keyring struct {
	sources []source
	warner  *remote.Warner
	now     func() time.Time

	ctx    context.Context //nolint:containedctx // it is the store's lifetime
	cancel context.CancelFunc
	asking sync.WaitGroup

	mu       sync.Mutex
	chosen   *source           // nil until one has given credentials; not to be used while answered is set
	held     credentials.Value // anonymous if no source is in use
	holding  bool
	failure  error         // of the latest question
	answered chan struct{} // set while a question is out, and closed at its end
	askAt    time.Time
	warnAt   time.Time
}

func newKeyring(sources []source, warner *remote.Warner) *keyring {
	k := &keyring{sources: sources, warner: warner, now: time.Now}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	return k
}

func (k *keyring) close() {
	k.mu.Lock()
	k.cancel()
	k.mu.Unlock()
	k.asking.Wait()
}

// IsExpired turns the library's cache off.
func (*keyring) IsExpired() bool { return true }

func (k *keyring) Retrieve() (credentials.Value, error) { return k.RetrieveWithCredContext(nil) }

// RetrieveWithCredContext waits only if it holds no credentials that are still good.
func (k *keyring) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.due() {
		k.answered = make(chan struct{})
		k.asking.Go(k.renew)
	}
	if answered := k.answered; answered != nil && !k.good() {
		k.mu.Unlock()
		<-answered
		k.mu.Lock()
	}
	// If a source has just given credentials that seem to have expired, this machine's clock may be wrong.
	if k.good() || k.holding && k.failure == nil {
		return k.held, nil
	}
	return credentials.Value{}, fmt.Errorf("no S3 credentials: %w", cmp.Or(k.failure, k.ctx.Err()))
}

func (k *keyring) good() bool {
	return k.holding && (k.held.Expiration.IsZero() || k.now().Before(k.held.Expiration))
}

func (k *keyring) due() bool {
	if k.answered != nil || k.ctx.Err() != nil || k.now().Before(k.askAt) {
		return false
	}
	return k.chosen == nil || k.failure != nil || !k.good() || k.chosen.IsExpired()
}

func (k *keyring) renew() {
	from, value, err := k.search()
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	k.failure, k.askAt = err, now.Add(askInterval)
	switch {
	case err == nil:
		k.chosen, k.held, k.holding = from, value, true
		if from == nil {
			k.askAt = now.Add(searchInterval)
		}
	case k.chosen == nil:
		k.holding = false
	case k.good() && k.ctx.Err() == nil && !now.Before(k.warnAt):
		k.warnAt = now.Add(warnInterval)
		k.warner.Logger().Warn("the S3 credentials could not be renewed, and the last ones stay in use", "error", err, "expire", k.held.Expiration)
	}
	close(k.answered)
	k.answered = nil
}

// search returns no source, and anonymous credentials, if none is in use.
func (k *keyring) search() (*source, credentials.Value, error) {
	if k.chosen != nil {
		value, err := k.ask(k.chosen)
		if err == nil && value.AccessKeyID == "" {
			err = fmt.Errorf("%s: there are none any more", k.chosen.name)
		}
		return k.chosen, value, err
	}
	var failures []error
	for i := range k.sources {
		from := &k.sources[i]
		value, err := k.ask(from)
		switch {
		case err == nil && value.AccessKeyID != "":
			return from, value, nil
		case err != nil && !from.unused(err):
			failures = append(failures, err)
		}
	}
	return nil, credentials.Value{SignerType: credentials.SignatureAnonymous}, errors.Join(failures...)
}

func (k *keyring) ask(from *source) (credentials.Value, error) {
	value, err := from.RetrieveWithCredContext(&credentials.CredContext{Client: &http.Client{Timeout: credentialsTime}, Context: k.ctx})
	switch {
	case err != nil && quotedLine.MatchString(err.Error()):
		err = errors.New(quotedLine.ReplaceAllString(err.Error(), "$1"))
	case err == nil && (value.AccessKeyID == "") != (value.SecretAccessKey == ""):
		err = errors.New("an access key's id and its secret go together")
	}
	if err != nil {
		return credentials.Value{}, fmt.Errorf("%s: %w", from.name, err)
	}
	return value, nil
}
