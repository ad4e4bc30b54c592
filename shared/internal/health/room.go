package health

import (
	"container/list"
	"net"
	"net/http"
	"sync"
)

const maxConnections = 1024

// room bounds the connections of some servers. When it is full, the one that has
// gone longest without a request is closed. Were the newest refused instead,
// anyone could hold every place and so fail the node's health checks.
type room struct {
	mu     sync.Mutex
	queue  list.List // of net.Conn, the next to go first
	places map[net.Conn]*list.Element
}

func newRoom() *room { return &room{places: map[net.Conn]*list.Element{}} }

// follow is a ConnState of http.Server.
func (r *room) follow(conn net.Conn, state http.ConnState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch place := r.places[conn]; {
	case state == http.StateNew:
		if len(r.places) == maxConnections {
			oldest := r.queue.Front().Value.(net.Conn)
			r.leave(oldest)
			_ = oldest.Close()
		}
		r.places[conn] = r.queue.PushBack(conn)
	case place == nil: // it has been turned out
	case state == http.StateClosed || state == http.StateHijacked:
		r.leave(conn)
	default:
		r.queue.MoveToBack(place)
	}
}

func (r *room) leave(conn net.Conn) {
	r.queue.Remove(r.places[conn])
	delete(r.places, conn)
}
