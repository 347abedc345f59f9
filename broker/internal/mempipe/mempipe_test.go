package mempipe

import (
	"io"
	"net"
	"testing"

	"golang.org/x/net/nettest"
)

func TestItKeepsTheContractOfAConn(t *testing.T) {
	nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
		a, b = New(&net.TCPAddr{Port: 1}, &net.TCPAddr{Port: 2})
		return a, b, func() { a.Close(); b.Close() }, nil
	})
}

func TestAHalfClosedEndStillReads(t *testing.T) {
	a, b := New(nil, nil)
	_, _ = io.WriteString(a, "question") // which no one is reading yet
	_ = a.(*conn).CloseWrite()
	question, _ := io.ReadAll(b)
	_, _ = io.WriteString(b, "answer")
	b.Close()
	answer, _ := io.ReadAll(a)
	if string(question) != "question" || string(answer) != "answer" {
		t.Errorf("read %q and %q", question, answer)
	}
}
