package serve

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

func fileOf(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryWayToGiveASecretReadsItAlike(t *testing.T) {
	dir := t.TempDir()
	configured := func(c Command) (string, error) {
		c.Data = directory(dir)
		config, err := c.config(slog.New(slog.DiscardHandler))
		return config.AdminPassword + string(config.ClusterSecret), err
	}
	typed := func(l admin.Login, input string) (string, error) {
		password, err := l.ReadPassword(&cli.Env{Stdin: strings.NewReader(input)})
		if err != nil {
			return "", err
		}
		return *password, nil
	}
	path := filepath.Join(dir, "secret")
	ways := map[string]func(string) (string, error){
		"flag": func(s string) (string, error) { return configured(Command{AdminUser: "a", AdminPassword: s}) },
		"file": func(s string) (string, error) {
			return configured(Command{AdminUser: "a", AdminPasswordFile: fileOf(t, path, s)})
		},
		"cluster":  func(s string) (string, error) { return configured(Command{ClusterSecretFile: fileOf(t, path, s)}) },
		"argument": func(s string) (string, error) { return typed(admin.Login{Password: &s}, "") },
		"pipe":     func(s string) (string, error) { return typed(admin.Login{}, s) },
	}
	const secret = "sésame ouvre"
	for way, read := range ways {
		for _, text := range []string{secret, secret + "\n", secret + "\r\n\r\n", "\n" + secret + "\n  \n", "\uFEFF" + secret + "\r"} {
			if got, err := read(text); got != secret {
				t.Errorf("%s: %q gave %q, %v", way, text, got, err)
			}
		}
		for text, reason := range map[string]string{
			"s\xe9same": "UTF-8", "\uFEFFs\xe9same": "UTF-8", "s\x00e\x00": "UTF-8", "sesame\nouvre": "one line", " \n": "empty", `"sesame"`: "quotes",
			"sesame\u200b": "cannot be seen", "sesame\x1a": "control", "sesame  \n": "white space", "\tsesame": "white space",
		} {
			got, err := read(text)
			if way == "cluster" && reason == "white space" && got == "sesame" {
				continue
			}
			if err == nil || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "sesame") {
				t.Errorf("%s: %q gave %q, %v", way, text, got, err)
			}
		}
	}

	fileOf(t, filepath.Join(dir, state.FileName), "")
	if got, err := ways["cluster"]("two\nlines\n"); got != "two\nlines" {
		t.Errorf("a member with data read its secret as %q, %v", got, err)
	}
}
