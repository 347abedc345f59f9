package remote

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/oauth2"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// useToken does nothing if neither is given.
func (b *Broker) useToken(text, path string) error {
	switch {
	case text != "" && path != "":
		return errors.New("give --token or --token-file, not both")
	case text != "":
		token, err := parseToken(text)
		if err != nil {
			return fmt.Errorf("--token: %w", err)
		}
		// As a password it is never renewed, so a command ends with it and does not wait for another.
		b.User, b.Password, b.anonymous = "", token, false
	case path != "":
		b.TokenSource = tokenFile(path)
		if _, err := b.TokenSource.Token(); err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
	}
	return nil
}

// tokens returns nil without a source.
func (b *Broker) tokens() *link.Tokens {
	if b.TokenSource == nil {
		return nil
	}
	return link.NewTokens(b.TokenSource, slog.New(slog.NewTextHandler(b.env.Stderr, nil)))
}

// A tokenFile is the path of a file that something else keeps fresh.
type tokenFile string

func (f tokenFile) Token() (*oauth2.Token, error) {
	text, err := cli.ReadTextFile(string(f), 1<<20)
	if err != nil {
		return nil, err
	}
	token, err := parseToken(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	return &oauth2.Token{AccessToken: token}, nil
}

func parseToken(text string) (string, error) {
	words := strings.Fields(text)
	if len(words) != 1 || strings.Count(text, ".") != 2 || strings.ContainsAny(text, `"{`) {
		return "", errors.New("want the access token alone: three parts with dots between")
	}
	return words[0], nil
}
