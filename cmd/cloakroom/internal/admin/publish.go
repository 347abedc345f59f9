package admin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
)

const maxLine = 32 << 20

type publish struct {
	Key  string  `arg:"" name:"queue-or-key" help:"The queue, or with --exchange the routing key."`
	Body *string `arg:"" optional:"" help:"The body. Without it, --file or standard input is."`

	Exchange        string `short:"e" placeholder:"NAME" help:"Publish to this exchange."`
	File            string `short:"f" placeholder:"FILE" help:"Stream the body from a file."`
	Claim           string `placeholder:"CLAIM" help:"Use an uploaded blob as the body."`
	Lines           bool   `short:"l" help:"Make a message of each line that is not empty."`
	AllowUnroutable bool   `help:"Succeed even if no queue takes the message."`

	Header        []pair        `group:"Envelope" short:"H" sep:"none" placeholder:"NAME=VALUE" help:"A header. Repeat it for more."`
	ID            string        `group:"Envelope" name:"id" placeholder:"ID" help:"The message id, in place of a new UUID."`
	Type          string        `group:"Envelope" placeholder:"NAME" help:"The message type."`
	ContentType   string        `group:"Envelope" placeholder:"MIME" help:"The body's media type."`
	CorrelationID string        `group:"Envelope" name:"correlation-id" placeholder:"ID" help:"The correlation id."`
	ReplyTo       string        `group:"Envelope" placeholder:"QUEUE" help:"The queue for replies."`
	Priority      uint8         `group:"Envelope" placeholder:"0-255" help:"Higher goes first."`
	Delay         cli.Duration  `group:"Envelope" placeholder:"DURATION" help:"Hold the message back for this long."`
	TTL           *cli.Duration `group:"Envelope" name:"ttl" placeholder:"DURATION" help:"Expire this long after it is due."`
	AppSpecific   uint32        `group:"Envelope" placeholder:"TAG" help:"A number by which journals can be filtered."`
	Journal       *bool         `group:"Envelope" negatable:"" help:"Journal the message when it is consumed, or do not."`
}

func (p *publish) Validate() error {
	switch {
	case p.Body != nil && p.File != "", p.Claim != "" && (p.Body != nil || p.File != "" || p.Lines):
		return errors.New("give one body: an argument, --file, --claim or standard input")
	case p.Lines && p.ID != "":
		return errors.New("--id would give every line the same id")
	}
	return nil
}

func (p *publish) options() []client.SendOption {
	options := []client.SendOption{client.WithEnvelope(client.Envelope{
		ID: p.ID, Type: p.Type, ContentType: p.ContentType, CorrelationID: p.CorrelationID,
		ReplyTo: p.ReplyTo, Priority: p.Priority, AppSpecific: p.AppSpecific,
	})}
	for _, header := range p.Header {
		options = append(options, client.WithHeader(header.name, header.value.Native()))
	}
	if p.Delay > 0 {
		options = append(options, client.WithDelay(p.Delay.Std()))
	}
	if p.TTL != nil {
		options = append(options, client.WithTTL(p.TTL.Std()))
	}
	if p.Journal != nil {
		options = append(options, client.WithJournal(*p.Journal))
	}
	if p.AllowUnroutable {
		options = append(options, client.AllowUnroutable())
	}
	return options
}

func (p *publish) open(env *cli.Env) (io.ReadCloser, int64, error) {
	if p.Body != nil {
		return io.NopCloser(strings.NewReader(*p.Body)), int64(len(*p.Body)), nil
	}
	if p.Claim != "" {
		return io.NopCloser(nil), 0, nil
	}
	return env.Open(p.File)
}

func (p *publish) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	file, size, err := p.open(env)
	if err != nil {
		return err
	}
	defer file.Close()
	c, err := b.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()

	progress := env.Progress("publishing", size)
	ctx, input := watch(ctx, b, file, progress)
	defer input.stop()
	to, count := client.ToExchange(p.Exchange, p.Key), 1
	switch {
	case p.Lines:
		lines := lineSender{ctx: ctx, client: c, to: to, options: p.options(), input: input}
		err = lines.send()
		count = lines.confirmed
	case p.Claim != "":
		err = c.Send(ctx, to, c.Blob(p.Claim), p.options()...)
	default:
		err = c.Send(ctx, to, input, p.options()...)
	}
	_ = progress.Close()
	if err != nil {
		return err
	}
	return report(env, int64(count), "Published %s to %s.", counted(count, "message"), to)
}

// A watchedInput ends a context when the broker has taken nothing for the timeout. The Go client
// would wait for ever. Time spent waiting for the input does not count.
type watchedInput struct {
	source   io.Reader
	progress io.Writer
	timeout  time.Duration
	timer    *time.Timer
	cancel   context.CancelCauseFunc
	// What is read again, after a cut, is no progress.
	offset, reached int64
}

func watch(ctx context.Context, b *remote.Broker, source io.Reader, progress io.Writer) (context.Context, *watchedInput) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(b.Timeout, func() { cancel(b.Unreachable(fmt.Errorf("it took nothing for %s", cli.Duration(b.Timeout)))) })
	return ctx, &watchedInput{source: source, progress: progress, timeout: b.Timeout, timer: timer, cancel: cancel}
}

func (w *watchedInput) Read(p []byte) (int, error) {
	if w.offset >= w.reached {
		w.timer.Stop()
		defer w.timer.Reset(w.timeout)
	}
	n, err := w.source.Read(p)
	w.offset += int64(n)
	if fresh := int(min(w.offset-w.reached, int64(n))); fresh > 0 {
		w.reached = w.offset
		_, _ = w.progress.Write(p[n-fresh : n]) // a bar that cannot be drawn fails no publish
	}
	return n, err
}

// Seek lets the client read a file again after a cut. Without it, the client would keep a copy of it all.
func (w *watchedInput) Seek(offset int64, whence int) (int64, error) {
	seeker, ok := w.source.(io.Seeker)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	at, err := seeker.Seek(offset, whence)
	if err == nil {
		w.offset = at
	}
	return at, err
}

func (w *watchedInput) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// A lineSender overlaps the sends of the lines that one read brings, and waits for their confirms
// before the next read. So a failure shows at once, even when the input falls silent.
type lineSender struct {
	ctx     context.Context
	client  *client.Client
	to      client.Address
	options []client.SendOption
	input   io.Reader

	pending   []sentLine
	confirmed int
	err       error // the first failure
}

type sentLine struct {
	number  int
	confirm client.Confirm
}

func (s *lineSender) send() error {
	text, err := cli.StreamText(s)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 1<<20), maxLine+len("\r\n"))
	for number := 1; lines.Scan() && lines.Err() == nil; number++ {
		line := lines.Text()
		if number == 1 {
			line = strings.TrimPrefix(line, "\uFEFF")
		}
		if line == "" {
			continue
		}
		confirm, err := s.client.SendAsync(s.ctx, s.to, []byte(line), s.options...)
		s.pending = append(s.pending, sentLine{number, confirm})
		if err != nil {
			break
		}
	}
	s.settle()
	err = cmp.Or(s.err, lines.Err())
	if errors.Is(err, bufio.ErrTooLong) {
		err = cli.Exitf(cli.Usage, "a line is longer than %s: publish it without --lines", cli.Size(maxLine))
	}
	if err != nil {
		return fmt.Errorf("%w\n%s had been published", err, counted(s.confirmed, "message"))
	}
	return nil
}

func (s *lineSender) Read(p []byte) (int, error) {
	s.settle()
	if s.err != nil {
		return 0, s.err
	}
	return s.input.Read(p)
}

func (s *lineSender) settle() {
	for _, line := range s.pending {
		if err := line.confirm.Wait(s.ctx); err == nil {
			s.confirmed++
		} else if s.err == nil {
			s.err = fmt.Errorf("line %d: %w", line.number, err)
		}
	}
	s.pending = s.pending[:0]
}
