//go:build linux

package torture

import (
	"net"
	"sync"
	"testing"
)

// relay is a loopback proxy whose connections can be cut and stalled.
type relay struct {
	address string
	// stall is held for writing while nothing may pass.
	stall sync.RWMutex

	mu       sync.Mutex
	upstream string
	clients  map[net.Conn]bool
}

// newRelay calls watch for each connection. The result, if any, rules on each piece that the client sends.
func newRelay(t *testing.T, upstream string, watch func() func([]byte) verdict) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{address: listener.Addr().String(), upstream: upstream, clients: map[net.Conn]bool{}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			judge := func([]byte) verdict { return pass }
			if watch != nil {
				judge = watch()
			}
			go r.serve(client.(*net.TCPConn), judge)
		}
	}()
	return r
}

// lead sends later connections to upstream, or nowhere if that is empty.
func (r *relay) lead(upstream string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.upstream = upstream
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for client := range r.clients {
		_ = client.Close()
	}
}

func (r *relay) connect(client net.Conn) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.upstream == "" {
		return nil, net.ErrClosed
	}
	r.clients[client] = true
	return net.Dial("tcp", r.upstream)
}

func (r *relay) serve(client *net.TCPConn, judge func([]byte) verdict) {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.clients, client)
		_ = client.Close()
	}()
	server, err := r.connect(client)
	if err != nil {
		return
	}
	defer server.Close()
	deaf := make(chan struct{})
	go func() {
		defer client.Close()
		r.copy(client, server, func([]byte) bool { return !closed(deaf) })
	}()
	r.copy(server, client, func(request []byte) bool {
		v := judge(request)
		if v == loseReply && !closed(deaf) {
			close(deaf)
		}
		return v != refuse
	})
}

func (r *relay) copy(to, from net.Conn, passes func([]byte) bool) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		r.stall.RLock()
		_, err = to.Write(buffer[:n])
		r.stall.RUnlock()
		if err != nil {
			return
		}
	}
}
