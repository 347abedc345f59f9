package cli

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// ParseSecret is the one rule for a password or a secret, however it was given: it is one line of UTF-8, and empty
// lines around it are no part of it. What its owner might take for another text is refused, since a wrong guess locks
// them out. No error quotes it.
func ParseSecret(text string) (string, error) {
	lines := slices.DeleteFunc(strings.FieldsFunc(strings.TrimPrefix(text, "\uFEFF"), isLineEnd), isBlank)
	if len(lines) == 0 {
		return "", errors.New("it is empty")
	}
	switch line := lines[0]; {
	case strings.ContainsRune(text, utf8.RuneError) || strings.ContainsRune(text, 0): // UTF-16 has zeros
		return "", errors.New("it is not UTF-8: save it in that encoding, or keep to ASCII")
	case len(lines) > 1:
		return "", errors.New("it has more than one line: want the secret alone")
	case strings.TrimSpace(line) != line:
		return "", errors.New("it starts or ends with white space, which may or may not be meant: take that out")
	case strings.ContainsFunc(line, isUnseen):
		return "", errors.New("it holds a control character, or one that cannot be seen: take that out")
	case len(line) > 1 && line[0] == line[len(line)-1] && (line[0] == '"' || line[0] == '\''):
		return "", errors.New("it is in quotes, which may or may not be meant: take them out")
	default:
		return line, nil
	}
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

func isUnseen(r rune) bool { return r != ' ' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z) }

// ReadSecret asks at the terminal without an echo, or else reads all of standard input. The text is for ParseSecret.
func (e *Env) ReadSecret(prompt string, limit Size) (string, error) {
	if file, ok := e.Stdin.(*os.File); ok && IsTerminal(file) {
		return e.ask(prompt, file)
	}
	input, _, err := e.Open("-")
	if err != nil {
		return "", err
	}
	text, err := ReadText(input, limit)
	if err != nil {
		return "", Exitf(Usage, "standard input: %w", err)
	}
	return string(text), nil
}

// ask uses raw mode, in which Ctrl-C is a key. As a signal it would leave the terminal with no echo.
func (e *Env) ask(prompt string, terminal *os.File) (string, error) {
	before, err := term.MakeRaw(int(terminal.Fd()))
	if err != nil {
		return "", err
	}
	secret, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{terminal, e.Stderr}, "").ReadPassword(prompt)
	if errors.Is(err, io.EOF) {
		err = Exitf(Interrupted, "interrupted")
	}
	return secret, cmp.Or(term.Restore(int(terminal.Fd()), before), err)
}
