package serve

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/testcerts"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestTheCommandLineLogsInByACertificateWhileItsAuthorityIsInTheFile(t *testing.T) {
	dir, authority := t.TempDir(), testcerts.New(t)
	cert, key := authority.Write(dir, "server", authority.Server().Certificates[0])
	trusted, _ := authority.Write(dir, "trusted", authority.Own)
	signers, _ := authority.Write(dir, "signers", authority.Own)
	address := start(t, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", signers, "--tls-client-name=email", "--tls-optional",
		"--admin-user=ann@example", "--admin-password=secret")
	if status := whoami(t, address, "", "ann@example", "secret"); status != http.StatusOK {
		t.Errorf("in the clear: %d", status)
	}

	flags := remote.Flags{URL: "amqps://" + address, CA: trusted, Timeout: cli.Duration(time.Minute)}
	flags.Cert, flags.Key = authority.Write(dir, "ann", authority.Sign(x509.Certificate{Subject: pkix.Name{CommonName: "other"}, EmailAddresses: []string{"ann@example"}}))
	logIn := func() (overHTTP, overAMQP, byClient error) {
		b, err := flags.ProvideBroker(&cli.Env{Stderr: t.Output()})
		if err != nil {
			t.Fatal(err)
		}
		var me view.Whoami
		if overHTTP = b.Get(t.Context(), "/api/whoami", &me); overHTTP == nil && me.Name != "ann@example" {
			t.Errorf("it is %q", me.Name)
		}
		c, byClient := b.Dial(t.Context())
		if byClient == nil {
			byClient = c.Close()
		}
		return overHTTP, drain.Login(t.Context(), b), byClient
	}
	if err := errors.Join(logIn()); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "signers.pem"), []byte("half written"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(logIn()); err != nil {
		t.Errorf("while the file is of no use: %v", err)
	}
	authority.Write(dir, "signers", testcerts.New(t).Own)
	if overHTTP, overAMQP, byClient := logIn(); overHTTP == nil || overAMQP == nil || byClient == nil {
		t.Errorf("with another authority: %v, %v, %v", overHTTP, overAMQP, byClient)
	}
}
