package logqueue

import (
	"context"
	"log/slog"
	"slices"
)

// What a line and an attribute take, beside their text.
const (
	lineOverhead = 384
	attrOverhead = 48
)

type handler struct {
	queue *Queue
	next  slog.Handler
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.queue, h.next.WithAttrs(attrs)}
}

func (h handler) WithGroup(name string) slog.Handler { return handler{h.queue, h.next.WithGroup(name)} }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	l := line{to: h.next, record: slog.NewRecord(r.Time, r.Level, r.Message, r.PC), bytes: lineOverhead + len(r.Message)}
	for attr := range r.Attrs {
		value, size := keep(attr.Value)
		l.record.AddAttrs(slog.Attr{Key: attr.Key, Value: value})
		l.bytes += attrOverhead + size
	}
	h.queue.add(l)
	return nil
}

// keep returns a value that stays as it is now, although the caller may reuse its buffers, and about its size.
func keep(v slog.Value) (_ slog.Value, size int) {
	v = v.Resolve()
	if v.Kind() == slog.KindString {
		return v, len(v.String())
	}
	if v.Kind() != slog.KindAny {
		return v, 0
	}
	size = len(v.String())
	switch held := v.Any().(type) {
	case []byte:
		return slog.AnyValue(slices.Clone(held)), len(held)
	case []string:
		return slog.AnyValue(slices.Clone(held)), size
	}
	return v, size
}
