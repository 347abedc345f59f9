package admin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// maxTextPayload is the largest body that a JSON line holds as text. A larger one streams as base64,
// because it cannot be seen to be UTF-8 before it is written.
const maxTextPayload = 1 << 20

// An output is a [drain.Sink] on standard output. A message is safe once the system has its bytes:
// in a file, once the disk has, and in a pipe, once the reader has.
type output struct {
	env      *cli.Env
	terminal bool
	buffer   *bufio.Writer
	write    func(*drain.Delivery) error
	taken    []uint64
	// awaitReader is nil unless standard output is a pipe.
	awaitReader func() error
}

func newOutput(ctx context.Context, env *cli.Env) *output {
	// Dying of a closed pipe would count as a failed attempt for each message that is held.
	signal.Ignore(syscall.SIGPIPE)
	o := &output{env: env, terminal: cli.IsTerminal(env.Stdout), buffer: bufio.NewWriterSize(env.Stdout, 64<<10)}
	if file, ok := env.Stdout.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			o.awaitReader = func() error { return awaitReader(ctx, file) }
		}
	}
	return o
}

func (o *output) Take(_ context.Context, d *drain.Delivery) error {
	err := o.write(d)
	// A pipe gets one message at a time, or a reader such as `head -1` would swallow many and use one.
	if err == nil && o.awaitReader != nil {
		if err = o.buffer.Flush(); err == nil {
			err = o.awaitReader()
		}
	}
	if err == nil {
		o.taken = append(o.taken, d.Tag)
	}
	return err
}

func (o *output) Settle() ([]uint64, error) {
	taken := o.taken
	o.taken = nil
	if o.awaitReader != nil { // each was made safe as it came, whatever has become of the pipe since
		return taken, nil
	}
	err := o.buffer.Flush()
	if file, ok := o.env.Stdout.(*os.File); ok && err == nil && len(taken) > 0 {
		err = cli.Sync(file)
	}
	if err != nil {
		return nil, err
	}
	return taken, nil
}

// body writes the body alone, and then end.
func (o *output) body(d *drain.Delivery, end string) error {
	var to io.Writer = o.buffer
	if o.terminal {
		to, end = o.env.Stdout, "\n"
	}
	if err := copyBody(o.env, to, d.Size, d.Body.WriteTo); err != nil {
		return err
	}
	_, err := io.WriteString(to, end)
	return err
}

func envelopeOf(d *drain.Delivery) view.Envelope {
	return view.Envelope{Exchange: d.Exchange, RoutingKey: d.Key, Redelivered: d.Redelivered, Properties: view.PropertiesOf(d.Properties), PayloadBytes: d.Size}
}

// jsonLine writes the whole message, with the keys that the HTTP routes use.
func (o *output) jsonLine(d *drain.Delivery) error {
	line := struct {
		view.Envelope
		Encoding string `json:"payload_encoding"`
		Payload  string `json:"payload"`
	}{Envelope: envelopeOf(d), Encoding: view.EncodingBase64}
	write := d.Body.WriteTo
	if d.Size <= maxTextPayload {
		var whole bytes.Buffer
		if _, err := write(&whole); err != nil {
			return err
		}
		if utf8.Valid(whole.Bytes()) {
			line.Encoding, line.Payload = view.EncodingString, whole.String()
			return cli.WriteJSONLine(o.buffer, line)
		}
		write = whole.WriteTo
	}
	// The payload is last, so it can be streamed in between its two quotes.
	const end = "\"}\n"
	var text strings.Builder
	if err := cli.WriteJSONLine(&text, line); err != nil {
		return err
	}
	_, _ = o.buffer.WriteString(strings.TrimSuffix(text.String(), end)) // The buffer keeps its first error.
	encoder := base64.NewEncoder(base64.StdEncoding, o.buffer)
	if _, err := write(encoder); err != nil {
		return err
	}
	_ = encoder.Close()
	_, err := o.buffer.WriteString(end)
	return err
}

// file writes the body to a file. With --json, the rest of the message goes to standard output.
func (o *output) file(d *drain.Delivery, path string) error {
	err := cli.WriteFile(path, 0o666, func(w io.Writer) error { return copyBody(o.env, w, d.Size, d.Body.WriteTo) })
	if err != nil || !o.env.JSON {
		return err
	}
	return cli.WriteJSONLine(o.buffer, struct {
		view.Envelope
		File string `json:"file"`
	}{envelopeOf(d), path})
}
