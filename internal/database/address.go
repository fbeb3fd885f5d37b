package database

import (
	"net/url"
	"strings"

	"github.com/idemdata/idem/internal/redact"
)

// Redact returns the address without any secret.
func Redact(address string) string {
	if strings.HasPrefix(address, sqlitePrefix) {
		return address
	}
	public, ok := parsePostgres(address)
	if !ok {
		return "(unreadable database address)"
	}
	public.Scheme = "postgres"
	return public.String()
}

func parsePostgres(address string) (url.URL, bool) {
	public, ok := redact.URL(address)
	return public, ok && (public.Scheme == "postgres" || public.Scheme == "postgresql")
}
