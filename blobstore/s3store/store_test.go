package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// serve returns a store on a service that plays what the real one in the stores suite does not.
func serve(t *testing.T, service http.HandlerFunc) *store {
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	opened, err := Open("s3://blobs/prod?region=us-east-1&endpoint=" + server.URL)
	s, ok := opened.(*store)
	if !ok {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func TestAServiceWithoutConditionalWritesIsAskedFirst(t *testing.T) {
	var stored atomic.Int64
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.Copy(io.Discard, r.Body)
		switch {
		case r.Header.Get("If-None-Match") != "":
			refuse(w, http.StatusNotImplemented, "NotImplemented")
		case r.Method == http.MethodPut:
			stored.Add(sent)
		case stored.Load() == 0:
			refuse(w, http.StatusNotFound, "NoSuchKey")
		default:
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		}
	})
	put := func(ctx context.Context) error {
		w, err := s.CreateNew(ctx, "a", 4)
		if err != nil {
			return err
		}
		defer w.Abort()
		_, err = io.WriteString(w, "body")
		return errors.Join(err, w.Commit())
	}
	first, second := put(t.Context()), put(t.Context())
	if first != nil || !errors.Is(second, blobstore.ErrExists) || stored.Load() != 4 {
		t.Errorf("got errors %v and %v, and %d bytes were stored", first, second, stored.Load())
	}
}

func TestOnlyARuleThatTakesPacksAwayIsRefused(t *testing.T) {
	const on, expiry = "<Status>Enabled</Status>", "<Expiration><Days>30</Days></Expiration>"
	for rule, refused := range map[string]bool{
		on + expiry: true,
		on + expiry + "<Filter><Prefix>prod/</Prefix></Filter>":                                              true,
		on + expiry + "<Prefix>prod/pack.c1.7</Prefix>":                                                      true,
		on + "<Transition><Days>9</Days><StorageClass>GLACIER</StorageClass></Transition>":                   true,
		on + "<Transition><Days>9</Days><StorageClass>GLACIER_IR</StorageClass></Transition>":                false,
		on + expiry + "<Filter><Prefix>logs/</Prefix></Filter>":                                              false,
		on + expiry + "<Filter><Tag><Key>a</Key><Value>b</Value></Tag></Filter>":                             false,
		"<Status>Disabled</Status>" + expiry:                                                                 false,
		on + "<NoncurrentVersionExpiration><NoncurrentDays>1</NoncurrentDays></NoncurrentVersionExpiration>": false,
		on + "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>":          false,
	} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, "<LifecycleConfiguration><Rule><ID>r</ID>%s</Rule></LifecycleConfiguration>", rule)
		})
		if err := s.CheckRetention(t.Context(), "pack.c1."); (err != nil) != refused {
			t.Errorf("%s gave error %v", rule, err)
		}
	}
	denied := serve(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusForbidden, "AccessDenied") })
	if err := denied.CheckRetention(t.Context(), "pack.c1."); err != nil {
		t.Error(err)
	}
}
