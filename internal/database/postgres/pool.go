package postgres

import (
	"context"
	"database/sql/driver"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemdata/idem/internal/database"
)

const (
	// idleLifetime is how long an unused session stays open.
	idleLifetime = 5 * time.Second
	// trustedFor is how long after its last use a session is taken to be alive.
	trustedFor = time.Second
	// plentyIdle is how many sessions may stand idle before a new one takes the place of the oldest.
	plentyIdle = 8
	// hangUpTimeout bounds the wait for a server to end a session, or to take the request that cancels its statement.
	hangUpTimeout = 5 * time.Second
)

// pool holds this process's sessions on one server, whatever their database, role and settings are.
// The pools of database/sql and pgx serve one address each, and so cannot keep a bound across them.
// It never waits: package database lets no more transactions begin than there may be sessions.
type pool struct {
	mu   sync.Mutex
	open int
	// idle begins with the session that has been unused the longest.
	idle []*session
}

// pools holds each server's pool, by the name from hostOf.
var pools sync.Map

// hostOf names a server. All the ways to reach a port of this machine count as one.
func hostOf(config *pgx.ConnConfig) string {
	host := strings.ToLower(config.Host)
	if strings.HasPrefix(host, "/") || host == "127.0.0.1" || host == "::1" {
		host = "localhost"
	}
	return net.JoinHostPort(host, strconv.Itoa(int(config.Port)))
}

// connector lends the sessions of a pool to the sql.DB of one source or sink, for a transaction at a time.
type connector struct {
	driver.Connector
	pool    *pool
	address string
}

func newConnector(address string, config *pgx.ConnConfig) *connector {
	shared, _ := pools.LoadOrStore(hostOf(config), new(pool))
	return &connector{Connector: stdlib.GetConnector(*config), pool: shared.(*pool), address: address}
}

// session is a connection that goes back to its pool when it is closed.
type session struct {
	*stdlib.Conn
	// user is who has it, or had it last.
	user      *connector
	idleSince time.Time
	expiry    *time.Timer
}

// Connect implements driver.Connector.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	s := c.pool.take(c)
	if s != nil {
		if s.user.address == c.address && s.handTo(ctx, c) == nil {
			return s, nil
		}
		s.giveWay()
	}
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		c.pool.forget()
		return nil, err
	}
	return &session{Conn: conn.(*stdlib.Conn), user: c}, nil
}

// Close ends the idle sessions that the connector had last. Its sql.DB calls it.
func (c *connector) Close() error {
	c.pool.drop(func(s *session) bool { return s.user == c })
	return nil
}

// take returns the idle session that suits a connector best, or one of another address that
// has to give way. Otherwise it returns nil, and counts the session that the caller will open.
func (p *pool) take(c *connector) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	best := -1
	for i, s := range p.idle {
		if s.user == c || s.user.address == c.address && (best < 0 || p.idle[best].user != c) {
			best = i
		}
	}
	if best < 0 {
		if len(p.idle) == 0 || len(p.idle) < plentyIdle && p.open < database.MaxSessions {
			p.open++
			return nil
		}
		best = 0
	}
	s := p.idle[best]
	s.expiry.Stop()
	p.idle = slices.Delete(p.idle, best, best+1)
	return s
}

// forget stops counting a session that has ended, or never began.
func (p *pool) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
}

// drop ends the idle sessions that match. It keeps the lock meanwhile, so that none is
// replaced before it has gone. Ending an idle session waits for no answer.
func (p *pool) drop(match func(*session) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(s *session) bool {
		if !match(s) {
			return false
		}
		s.expiry.Stop()
		s.end()
		p.open--
		return true
	})
}

// handTo readies an idle session for a user, and fails if it is broken.
func (s *session) handTo(ctx context.Context, user *connector) error {
	if s.user == user && time.Since(s.idleSince) < trustedFor {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if s.user == user {
		return s.Conn.Conn().Ping(ctx)
	}
	// A query or a trigger may have left settings, a role, locks or temporary tables behind.
	s.user = user
	_, err := s.Conn.Conn().Exec(ctx, "DISCARD ALL")
	return err
}

// Close implements driver.Conn.
func (s *session) Close() error {
	p, wire := s.user.pool, s.Conn.Conn().PgConn()
	if wire.IsClosed() || wire.IsBusy() || wire.TxStatus() != 'I' {
		s.end()
		p.forget()
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.idleSince = time.Now()
	s.expiry = time.AfterFunc(idleLifetime, func() { p.drop(func(idle *session) bool { return idle == s }) })
	p.idle = append(p.idle, s)
	return nil
}

// giveWay ends a session that another is about to replace. The server hangs up only when it
// has stopped counting the session, so waiting for that keeps it from ever counting both.
func (s *session) giveWay() {
	defer s.end()
	wire := s.Conn.Conn().PgConn()
	if wire.IsClosed() || wire.Conn().SetDeadline(time.Now().Add(hangUpTimeout)) != nil {
		return
	}
	wire.Frontend().Send(&pgproto3.Terminate{})
	if wire.Frontend().Flush() == nil {
		_, _ = io.Copy(io.Discard, wire.Conn())
	}
}

// end closes the connection. When a context has interrupted a statement, pgx asks the server in the
// background to cancel it. This waits for that, or a command could exit and leave the statement running.
func (s *session) end() {
	_ = s.Conn.Close()
	select {
	case <-s.Conn.Conn().PgConn().CleanupDone():
	case <-time.After(hangUpTimeout):
	}
}
