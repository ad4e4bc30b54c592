package health

import (
	"errors"
	"net"
	"net/http"
	"time"

	"k8s.io/klog/v2"
)

// Serve answers requests in the background until the result is closed. The
// port is open to the network, so a slow or idle client is cut off.
func Serve(listener net.Listener, handler http.Handler) *Server {
	s := &Server{listener, &http.Server{
		Handler:        handler,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute, // pprof extends it for a longer profile
		IdleTimeout:    90 * time.Second,
		MaxHeaderBytes: 32 << 10,
	}}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.ErrorS(err, "An HTTP server has stopped", "address", listener.Addr())
		}
	}()
	return s
}

// Server is a running HTTP server.
type Server struct {
	listener net.Listener
	http     *http.Server
}

// Close frees the port before it returns.
func (s *Server) Close() {
	_ = s.http.Close()
	_ = s.listener.Close() // in case the goroutine of Serve has not run yet
}
