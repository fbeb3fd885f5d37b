package database

import (
	"net/url"
	"slices"
	"strings"
)

// placeParameters are the parameters that say which data an address leads to.
// Any other may be a secret.
var placeParameters = []string{"host", "port", "dbname", "user", "service", "search_path", "options"}

// Redact returns the address without any secret. It stays the same when a
// password or a key is rotated.
func Redact(address string) string {
	if strings.HasPrefix(address, sqlitePrefix) {
		return address
	}
	u, ok := parsePostgres(address)
	if !ok {
		return "(unreadable database address)"
	}
	query := u.Query()
	for name := range query {
		if !slices.Contains(placeParameters, name) {
			query.Del(name)
		}
	}
	public := url.URL{Scheme: "postgres", Host: u.Host, Path: u.Path, RawQuery: query.Encode()}
	if name := u.User.Username(); name != "" {
		public.User = url.User(name)
	}
	return public.String()
}

// parsePostgres also refuses an address whose password has an unescaped /, ? or
// #, since part of that password would be taken for a host or database name.
func parsePostgres(address string) (*url.URL, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Opaque != "" || strings.Contains(address, "#") {
		return nil, false
	}
	beforeQuery, query, _ := strings.Cut(strings.TrimPrefix(address, u.Scheme+"://"), "?")
	_, path, hasPath := strings.Cut(beforeQuery, "/")
	firstName, _, _ := strings.Cut(query, "=")
	cut := strings.Contains(path+firstName, "@") || !hasPath && strings.Contains(query, "@")
	return u, !cut
}
