package overview

import (
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

// ServeHTTP serves the page, and with ?dates=NAME the dates of one pipeline.
func (w *Watcher) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	header := reply.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(reply, "The status page is read-only.", http.StatusMethodNotAllowed)
		return
	}
	if name := request.URL.Query().Get("dates"); name != "" {
		dates := w.datesOf(name)
		if dates == nil {
			http.NotFound(reply, request)
			return
		}
		header.Set("Content-Type", "application/gzip")
		_, _ = reply.Write(dates) // an error means that the browser has gone
		return
	}
	page := w.current(pagePace)
	page.UI = reachableUI(page.UI, request)
	html, err := page.render(true, func(p Pipeline) string {
		// The checksum makes the page differ when only a date's details do, so that the browser draws it again.
		return fmt.Sprintf("?dates=%s&v=%x", url.QueryEscape(p.Name), crc32.ChecksumIEEE(p.dates))
	})
	if err != nil {
		http.Error(reply, err.Error(), http.StatusInternalServerError)
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy())
	_, _ = reply.Write(html)
}

func (w *Watcher) datesOf(name string) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, one := range w.watched {
		if one.Name == name {
			return one.dates
		}
	}
	return nil
}

// reachableUI drops the host of a Web UI that shares the page's port, so that links work through a tunnel too.
func reachableUI(ui string, request *http.Request) string {
	u, err := url.Parse(ui)
	local, ok := request.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err == nil && ok && net.ParseIP(u.Hostname()).IsLoopback() && u.Port() == strconv.Itoa(local.Port) {
		return u.EscapedPath()
	}
	return ui
}
