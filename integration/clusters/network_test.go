//go:build unix

package clusters

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
)

// A rule says whether the bytes of a service that flow from one node to another are held back.
type rule func(from, to *node, service string) bool

// A network stands between the nodes. Each has a door, a port that the test holds from start to end,
// and advertises that. Held bytes are delivered late when a rule is lifted, as TCP would.
type network struct {
	tasks        sync.WaitGroup
	betweenNodes atomic.Int64 // the bytes carried so far

	mu      sync.Mutex
	changed *sync.Cond
	held    rule
	byID    map[string]*node
	behind  map[*node]string // where each running node really listens
	open    map[io.Closer]struct{}
}

func newNetwork(t testing.TB) *network {
	w := &network{byID: map[string]*node{}, behind: map[*node]string{}, open: map[io.Closer]struct{}{}}
	w.changed = sync.NewCond(&w.mu)
	t.Cleanup(func() {
		w.update(func() {
			for c := range w.open {
				_ = c.Close()
			}
			w.open, w.held = nil, nil
		})
		w.tasks.Wait()
	})
	return w
}

func (w *network) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.changed.Broadcast()
}

func (w *network) hold(r rule) { w.update(func() { w.held = r }) }
func (w *network) heal()       { w.hold(nil) }

func (w *network) plug(n *node, id, address string) {
	w.update(func() { w.byID[id], w.behind[n] = n, address })
}

// unplug comes before a node ends, since its port may then be given to another program.
func (w *network) unplug(n *node) { w.update(func() { delete(w.behind, n) }) }

func (w *network) own(c io.Closer) (release func()) {
	w.update(func() {
		if w.open == nil {
			_ = c.Close()
		} else {
			w.open[c] = struct{}{}
		}
	})
	return func() {
		_ = c.Close()
		w.update(func() { delete(w.open, c) })
	}
}

func (w *network) addDoor(t testing.TB, n *node) (address string) {
	door, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	w.own(door)
	w.tasks.Go(func() {
		for {
			conn, err := door.Accept()
			if err != nil {
				return
			}
			w.tasks.Go(func() { w.connect(conn, n) })
		}
	})
	return door.Addr().String()
}

var streamLabel = regexp.MustCompile(`cloakroom:(\w+):([^;]+);`)

// label returns the node id and the service that a peer's TLS hello shows. A client has neither.
func label(from *bufio.Reader) (id, service string) {
	const prefix, recordHead = "\x00cloakrm", 5
	if first, _ := from.Peek(1); !bytes.HasPrefix(first, []byte(prefix[:1])) {
		return "", ""
	}
	head, err := from.Peek(len(prefix) + recordHead)
	if err != nil {
		return "", ""
	}
	hello, _ := from.Peek(len(head) + int(head[len(head)-2])<<8 + int(head[len(head)-1]))
	if match := streamLabel.FindSubmatch(hello); match != nil {
		return string(match[1]), string(match[2])
	}
	return "", ""
}

func (w *network) connect(in net.Conn, callee *node) {
	defer w.own(in)()
	buffered := bufio.NewReader(in)
	id, service := label(buffered)
	w.mu.Lock()
	caller, address := w.byID[id], w.behind[callee]
	w.mu.Unlock()
	if address == "" {
		return
	}
	out, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer w.own(out)()
	var back sync.WaitGroup
	back.Go(func() { w.carry(in, out, callee, caller, service) })
	w.carry(out, buffered, caller, callee, service)
	back.Wait()
}

func (w *network) carry(to net.Conn, source io.Reader, from, towards *node, service string) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := source.Read(buffer)
		w.mu.Lock()
		for w.held != nil && from != nil && towards != nil && w.held(from, towards, service) {
			w.changed.Wait()
		}
		w.mu.Unlock()
		if from != nil && towards != nil {
			w.betweenNodes.Add(int64(n))
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
