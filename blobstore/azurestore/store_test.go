package azurestore

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

func TestSoftDeleteIsWarnedOfOnce(t *testing.T) {
	t.Setenv("AZURE_STORAGE_KEY", "a2V5")
	for permanent, want := range map[string]int{"true": 0, "false": 1} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("x-ms-delete-type-permanent", permanent)
			w.WriteHeader(http.StatusAccepted)
		}))
		defer server.Close()
		s, err := Open("azblob://blobs?storage_account=test&endpoint=" + server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		var log bytes.Buffer
		s.(blobstore.LoggingStore).SetLogger(slog.New(slog.NewTextHandler(&log, nil)))
		for range 3 {
			if err := s.Delete(t.Context(), "a"); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Count(log.String(), "\n"); got != want {
			t.Errorf("with permanent deletion %s, the log has %q", permanent, log.String())
		}
	}
}
