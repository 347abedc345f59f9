package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// serve returns a store on a service that plays what the real one in the stores suite does not.
func serve(t *testing.T, service http.HandlerFunc) *store {
	useStaticKeys(t)
	return openOn(t, "blobs", service)
}

func useStaticKeys(t *testing.T) {
	isolate(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
}

func openOn(t *testing.T, bucket string, service http.HandlerFunc) *store {
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	opened, err := Open("s3://" + bucket + "/prod?region=us-east-1&endpoint=" + server.URL)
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

func TestAmazonIsDialledAtTheHostThatWasAskedFor(t *testing.T) {
	useStaticKeys(t)
	for address, want := range map[string]string{
		"s3://blobs?region=eu-west-1":                                               "blobs.s3.eu-west-1.amazonaws.com:443",
		"s3://blobs?endpoint=https://s3.eu-west-1.amazonaws.com":                    "blobs.s3.eu-west-1.amazonaws.com:443",
		"s3://blobs?endpoint=https://s3.dualstack.eu-west-1.amazonaws.com":          "blobs.s3.dualstack.eu-west-1.amazonaws.com:443",
		"s3://blobs?endpoint=https://bucket.vpce-1.s3.eu-west-1.vpce.amazonaws.com": "blobs.bucket.vpce-1.s3.eu-west-1.vpce.amazonaws.com:443",
		"s3://blobs--euw1-az1--x-s3?region=eu-west-1":                               "blobs--euw1-az1--x-s3.s3express-euw1-az1.eu-west-1.amazonaws.com:443",
	} {
		opened, err := Open(address)
		s, ok := opened.(*store)
		if !ok {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		var dialled atomic.Pointer[string]
		s.transport.Proxy = nil
		s.transport.DialContext = func(_ context.Context, _, host string) (net.Conn, error) {
			dialled.Store(&host)
			cancel()
			return nil, errors.New("nothing leaves the test")
		}
		err = s.Delete(ctx, "a")
		if got := dialled.Load(); got == nil {
			t.Errorf("%s: %v", address, err)
		} else if *got != want {
			t.Errorf("%s: dialled %s, want %s", address, *got, want)
		}
		cancel()
		_ = s.Close()
	}
}

func TestListingsSuitTheService(t *testing.T) {
	useStaticKeys(t)
	keys := []string{"other/mine.1", "prod/mine.1", "prod/theirs.1"}
	for bucket, listsUploads := range map[string]func(prefix, key string) bool{
		"express--euw1-az1--x-s3": func(prefix, key string) bool { return strings.HasPrefix(key, prefix) },
		"minio":                   func(prefix, key string) bool { return prefix == "" || prefix == key },
	} {
		aborted := make(chan string, 10)
		s := openOn(t, bucket, func(w http.ResponseWriter, r *http.Request) {
			prefix, page := r.URL.Query().Get("prefix"), ""
			switch {
			case r.Method == http.MethodDelete:
				aborted <- r.URL.Path
				w.WriteHeader(http.StatusNoContent)
				return
			case bucket != "minio" && prefix != "" && !strings.HasSuffix(prefix, "/"):
				refuse(w, http.StatusBadRequest, "InvalidRequest")
				return
			}
			for _, key := range keys {
				if r.URL.Query().Has("uploads") && listsUploads(prefix, key) {
					page += "<Upload><Key>" + key + "</Key><UploadId>1</UploadId></Upload>"
				} else if !r.URL.Query().Has("uploads") && strings.HasPrefix(key, prefix) {
					page += "<Contents><Key>" + key + "</Key></Contents>"
				}
			}
			_, _ = io.WriteString(w, "<Result>"+page+"</Result>")
		})
		var names []string
		for object, err := range s.List(t.Context(), "mine.") {
			if err != nil {
				t.Fatal(err)
			}
			names = append(names, object.Name)
		}
		err := s.Tidy(t.Context(), "mine.", func(string) bool { return true })
		if !slices.Equal(names, []string{"mine.1"}) || err != nil || len(aborted) != 1 || <-aborted != "/"+bucket+"/prod/mine.1" {
			t.Errorf("%s: listed %q, and Tidy gave error %v or aborted the wrong uploads", bucket, names, err)
		}
	}
}
