package s3store

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// isolate leaves the library no credentials, and no metadata service to look for.
func isolate(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "none"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(t.TempDir(), "none"))
}

func TestCredentialsOutlastAFailedRenewalAndThenItsErrorIsReported(t *testing.T) {
	isolate(t)
	var key, signedBy atomic.Pointer[string]
	key.Store(new("first"))
	role := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if *key.Load() == "" {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		_, _ = fmt.Fprintf(w, `{"AccessKeyId": %q, "SecretAccessKey": "s", "Expiration": %q}`, *key.Load(), time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	defer role.Close()
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", role.URL)
	s := openOn(t, "blobs", func(w http.ResponseWriter, r *http.Request) {
		signedBy.Store(new(r.Header.Get("Authorization")))
		w.WriteHeader(http.StatusNoContent)
	})
	var log bytes.Buffer
	s.SetLogger(slog.New(slog.NewTextHandler(&log, nil)))
	var ahead time.Duration
	s.keyring.now = func() time.Time { return time.Now().Add(ahead) }
	s.keyring.sources[2].Provider.(*credentials.IAM).CurrentTime = s.keyring.now
	request := func(at time.Duration, wantKey, wantError string) {
		t.Helper()
		ahead = at
		signedBy.Store(nil)
		err := s.Delete(t.Context(), "a")
		s.keyring.asking.Wait()
		switch got := signedBy.Load(); {
		case wantError != "" && (got != nil || !strings.Contains(fmt.Sprint(err), wantError)):
			t.Errorf("after %s: got error %v, and a request was sent: %t", at, err, got != nil)
		case wantError == "" && (err != nil || !strings.Contains(*got, "Credential="+wantKey+"/")):
			t.Errorf("after %s: got error %v, or a request that %s did not sign", at, err, wantKey)
		}
	}
	request(0, "first", "")
	key.Store(new(""))
	request(50*time.Minute, "first", "")
	request(59*time.Minute, "first", "")
	if !strings.Contains(log.String(), "429 Too Many Requests") {
		t.Errorf("the log has %q", log.String())
	}
	request(61*time.Minute, "", "the role of the pod or task: 429 Too Many Requests")
	key.Store(new("second"))
	request(62*time.Minute, "second", "")
}

func TestRequestsGoUnsignedOnlyIfNoSourceIsInUse(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "credentials")
	if err := os.WriteFile(broken, []byte("[default]\naws_secret_access_key hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, value, want string }{
		{"AWS_PROFILE", "", "<nil>"},
		{"AWS_PROFILE", "prod", "the shared credentials file: "},
		{"AWS_ACCESS_KEY_ID", "id", "go together"},
		{"AWS_SHARED_CREDENTIALS_FILE", broken, "delimiter not found"},
	} {
		t.Run(c.name, func(t *testing.T) {
			isolate(t)
			t.Setenv(c.name, c.value)
			s := openOn(t, "blobs", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
			if got := fmt.Sprint(s.Delete(t.Context(), "a")); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
				t.Errorf("got error %s, want %s", got, c.want)
			}
		})
	}
}
