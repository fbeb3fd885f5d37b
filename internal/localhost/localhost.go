// Package localhost guards pages that have no login, and that only loopback keeps private.
package localhost

import (
	"net"
	"net/http"
	"net/url"
)

// Only keeps out web pages whose own host name has been pointed at this machine.
// A listener that is not on loopback was meant to be reached by name, and is left alone.
func Only(l net.Listener, next http.Handler) http.Handler {
	if at, ok := l.Addr().(*net.TCPAddr); !ok || !at.IP.IsLoopback() {
		return next
	}
	return http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if host := (&url.URL{Host: request.Host}).Hostname(); host != "localhost" && net.ParseIP(host) == nil {
			http.Error(reply, "Open this page as localhost or 127.0.0.1.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(reply, request)
	})
}
