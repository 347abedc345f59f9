package logqueue

import (
	"bytes"
	"io"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryLineIsWrittenOrCountedWhileNoOneReads(t *testing.T) {
	const lines = 50_000
	from, to := io.Pipe()
	q := New(slog.NewTextHandler(to, nil))
	for i := range lines {
		q.Logger().Info("routine", "number", i)
	}
	q.Logger().Error("grave")
	read := make(chan string)
	go func() {
		all, _ := io.ReadAll(from)
		read <- string(all)
	}()
	q.Close()
	_ = to.Close()
	log := <-read
	var reported int64
	for _, match := range regexp.MustCompile(`were dropped.* count=(\d+)`).FindAllStringSubmatch(log, -1) {
		count, _ := strconv.ParseInt(match[1], 10, 64)
		reported += count
	}
	written := int64(strings.Count(log, "msg=routine"))
	if reported == 0 || reported != q.Dropped() || written+reported != lines {
		t.Errorf("of %d lines %d were written, %d reported as dropped, and %d counted", lines, written, reported, q.Dropped())
	}
	if !strings.HasSuffix(log, "msg=grave\n") {
		t.Error("routine lines left no room for an error")
	}
}

type slowWriter struct {
	bytes.Buffer
	pause time.Duration
}

func (w *slowWriter) Write(p []byte) (int, error) {
	time.Sleep(w.pause)
	return w.Buffer.Write(p)
}

func TestCloseWaitsOnlyForAHandlerThatKeepsUp(t *testing.T) {
	for pause, want := range map[time.Duration]int{time.Millisecond: 100, 400 * time.Millisecond: 8, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			w := &slowWriter{pause: pause}
			q := New(slog.NewTextHandler(w, nil))
			name := []byte("first")
			for range 100 {
				q.Logger().With("user", "ann").Info("line", "name", name)
			}
			copy(name, "later")
			start := time.Now()
			q.Close()
			if took := time.Since(start); took > closeWithin {
				t.Errorf("at %s a line, Close took %s", pause, took)
			}
			<-q.done
			if got := strings.Count(w.String(), `user=ann name="first"`); got != want {
				t.Errorf("at %s a line, %d came out, want %d", pause, got, want)
			}
		})
	}
}
