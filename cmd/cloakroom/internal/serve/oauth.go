package serve

import (
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/oauth"
	"github.com/cloakroom-mq/cloakroom/internal/pemtext"
)

type oauthFlags struct {
	Issuer           string `group:"OAuth" name:"oauth-issuer" env:"CLOAKROOM_OAUTH_ISSUER" placeholder:"URL" help:"Take the tokens of this OpenID provider as logins."`
	Audience         string `group:"OAuth" name:"oauth-audience" env:"CLOAKROOM_OAUTH_AUDIENCE" placeholder:"NAME" help:"The audience that a token must have, which also starts its scopes."`
	CA               string `group:"OAuth" name:"oauth-ca" env:"CLOAKROOM_OAUTH_CA" placeholder:"FILE" help:"Certificates to trust for the provider, in place of the system's."`
	UsernameClaim    string `group:"OAuth" name:"oauth-username-claim" env:"CLOAKROOM_OAUTH_USERNAME_CLAIM" placeholder:"CLAIM" help:"What names the user, ahead of sub and client_id."`
	ScopeClaim       string `group:"OAuth" name:"oauth-scope-claim" env:"CLOAKROOM_OAUTH_SCOPE_CLAIM" placeholder:"CLAIM" help:"What holds scopes beside scope, such as roles."`
	ClientID         string `group:"OAuth" name:"oauth-client-id" env:"CLOAKROOM_OAUTH_CLIENT_ID" placeholder:"ID" help:"The console's client, for single sign-on. The default is the audience."`
	ClientSecretFile string `group:"OAuth" name:"oauth-client-secret-file" env:"CLOAKROOM_OAUTH_CLIENT_SECRET_FILE" placeholder:"FILE" help:"That client's secret, unless it is a public one."`
	SignOnScopes     string `group:"OAuth" name:"oauth-sign-on-scopes" env:"CLOAKROOM_OAUTH_SIGN_ON_SCOPES" placeholder:"SCOPES" help:"What the console asks for, with spaces between. The default is openid and all of the audience's."`
}

// config returns nil if none of the flags is given.
func (f oauthFlags) config() (*broker.OAuth, error) {
	if f == (oauthFlags{}) {
		return nil, nil
	}
	if f.Issuer == "" || f.Audience == "" {
		return nil, errors.New("--oauth-issuer and --oauth-audience go together, and the other --oauth flags need them")
	}
	config := &broker.OAuth{
		Issuer: f.Issuer, Audience: f.Audience, UsernameClaim: f.UsernameClaim, ScopeClaim: f.ScopeClaim,
		ClientID: f.ClientID, SignOnScopes: strings.Fields(f.SignOnScopes),
	}
	if err := oauth.Config(*config).Check(); err != nil {
		return nil, fmt.Errorf("--oauth-issuer and --oauth-audience: %w", err)
	}
	var err error
	if f.CA != "" {
		config.RootCAs, err = readIssuerRoots(f.CA)
		if err != nil {
			return nil, fmt.Errorf("--oauth-ca: %w", err)
		}
	}
	if f.ClientSecretFile != "" {
		config.ClientSecret, err = readClientSecret(f.ClientSecretFile)
		if err != nil {
			return nil, fmt.Errorf("--oauth-client-secret-file: %w", err)
		}
	}
	return config, nil
}

func readIssuerRoots(path string) (*x509.CertPool, error) {
	text, err := cli.ReadTextFile(path, 16<<20)
	if err != nil {
		return nil, err
	}
	roots, err := pemtext.Roots(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return roots, nil
}

func readClientSecret(path string) (string, error) {
	text, err := cli.ReadTextFile(path, maxSecret)
	if err != nil {
		return "", err
	}
	return cli.ParseSecret(string(text))
}
