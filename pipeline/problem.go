package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/text"
)

// key is the path to a setting, such as checks[2].unique. Items count from 1.
type key string

var plainWord = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,62}$`)

func (k key) child(name string) key {
	if !plainWord.MatchString(name) {
		name = quote(name)
	}
	if k == "" {
		return key(name)
	}
	return k + "." + key(name)
}

func (k key) index(i int) key { return key(fmt.Sprintf("%s[%d]", k, i+1)) }

var password = regexp.MustCompile(`(?is)(://[^:/@]*:).*@|(password\s*=\s*)\S+`)

// quote shows a user's text in a message: without a password, and cut if long.
func quote(s string) string {
	return strconv.Quote(text.ShortenRunes(password.ReplaceAllString(s, "$1$2***"), 100))
}

type problem struct {
	at      key
	line    int
	message string
}

type problems []problem

func (ps *problems) add(at key, format string, args ...any) {
	*ps = append(*ps, problem{at: at, message: fmt.Sprintf(format, args...)})
}

// addErr records another package's complaint about value, if it has one.
func (ps *problems) addErr(at key, value string, err error) {
	if err != nil {
		ps.add(at, "%s", strings.ReplaceAll(err.Error(), strconv.Quote(value), quote(value)))
	}
}

// err returns the problems as one error, or nil. A pipeline built in Go has no file.
func (ps problems) err(file string) error {
	if len(ps) == 0 {
		return nil
	}
	const shown = 10
	slices.SortStableFunc(ps, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for _, p := range ps[:min(len(ps), shown)] {
		line := p.message
		if p.at != "" {
			line = string(p.at) + ": " + line
		}
		if file != "" {
			line = fmt.Sprintf("%s:%d: %s", file, p.line, line)
		}
		lines = append(lines, line)
	}
	if len(ps) > shown {
		lines = append(lines, fmt.Sprintf("and %d more", len(ps)-shown))
	}
	return fault.Errorf(fault.Settings, "%s", strings.Join(lines, "\n"))
}
