package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxDefinitions is the size of the largest definitions file, which is the HTTP route's limit.
const MaxDefinitions = 64 << 20

// ReadText reads a text of up to limit bytes. A byte order mark is obeyed and dropped.
func ReadText(r io.Reader, limit Size) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if len(text) > int(limit) {
		return nil, fmt.Errorf("it is larger than the limit of %s", limit)
	}
	return text, err
}

// StreamText decodes UTF-16 that has a byte order mark, and passes anything else on as it comes. It waits for two bytes
// only, so a short first line is not held back.
func StreamText(r io.Reader) (io.Reader, error) {
	head := make([]byte, 2)
	n, err := io.ReadFull(r, head)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return bytes.NewReader(head[:n]), nil
	}
	whole := io.MultiReader(bytes.NewReader(head), r)
	if mark := string(head); mark == "\xFF\xFE" || mark == "\xFE\xFF" {
		return transform.NewReader(whole, unicode.BOMOverride(transform.Nop)), err
	}
	return whole, err
}

// ReadTextFile is [ReadText] on a file. Its errors name the file, and have the status [Usage].
func ReadTextFile(path string, limit Size) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Exit(Usage, err)
	}
	defer file.Close()
	text, err := ReadText(file, limit)
	if err != nil {
		return nil, Exitf(Usage, "%s: %w", path, err)
	}
	return text, nil
}
