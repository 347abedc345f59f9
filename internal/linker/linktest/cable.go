package linktest

import (
	"net"
	"sync"
	"testing"
)

// A Cable passes connections on to one address, and fails on demand.
type Cable struct {
	listener net.Listener
	to       string
	running  sync.WaitGroup

	mu sync.Mutex
	// open has both ends of each connection, with whether it is the one towards the server.
	open map[net.Conn]bool
	// stranded has the clients whose servers are to hear and say no more.
	stranded map[net.Conn]bool
	// deaf and mute drop what the server sends, and what the client does.
	down, deaf, mute bool
}

// NewCable returns one to a server of the test's own.
func NewCable(t testing.TB, to string) *Cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	c := &Cable{listener: listener, to: to, open: map[net.Conn]bool{}, stranded: map[net.Conn]bool{}}
	c.running.Go(c.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		c.Unplug()
		c.running.Wait()
	})
	return c
}

// Address is where clients connect.
func (c *Cable) Address() string { return c.listener.Addr().String() }

func (c *Cable) accept() {
	for {
		client, err := c.listener.Accept()
		if err != nil {
			return
		}
		c.join(client)
	}
}

func (c *Cable) join(client net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var server net.Conn
	if !c.down {
		server, _ = net.Dial("tcp", c.to) // the client finds out
	}
	if server == nil {
		_ = client.Close()
		return
	}
	c.open[client], c.open[server] = false, true
	c.running.Go(func() { c.pass(client, server, &c.mute) })
	c.running.Go(func() { c.pass(server, client, &c.deaf) })
}

func (c *Cable) pass(from, to net.Conn, dropping *bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		c.mu.Lock()
		drop := *dropping || c.stranded[from] || c.stranded[to]
		c.mu.Unlock()
		if err != nil {
			if !drop {
				_ = to.Close()
			}
			return
		}
		if !drop {
			_, _ = to.Write(buffer[:n]) // the other direction notices
		}
	}
}

// Drop has the cable lose all that the server sends, or all that the client does, its hanging up included.
func (c *Cable) Drop(fromServer, fromClient bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deaf, c.mute = fromServer, fromClient
}

// Unplug ends every connection, and lets no new one through.
func (c *Cable) Unplug() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = true
	for conn := range c.open {
		_ = conn.Close()
	}
	clear(c.open)
}

// Strand ends every connection for its client. The server is not told, and goes on holding what it has given out.
func (c *Cable) Strand() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn, isServer := range c.open {
		if !isServer {
			c.stranded[conn] = true
			_ = conn.Close()
		}
	}
	c.deaf, c.mute = false, false
}

// Mend makes the cable sound again.
func (c *Cable) Mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down, c.deaf, c.mute = false, false, false
}
