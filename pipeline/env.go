package pipeline

import (
	"errors"
	"os"
	"regexp"
	"strings"
)

var (
	reference    = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variableName = regexp.MustCompile(`^\$\{([A-Za-z_][A-Za-z0-9_]*)\}$`)
)

// unsetError is about a variable that has no value.
type unsetError string

func (e unsetError) Error() string { return string(e) }

// expand fills each ${VAR} from the environment, once: what a variable holds
// is never expanded again. An empty variable is refused like an unset one,
// because either would quietly turn ${ROOT}/out into /out.
func expand(text string) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var err error
	text = reference.ReplaceAllStringFunc(text, func(ref string) string {
		if ref == "$${" || err != nil {
			return "${"
		}
		m := variableName.FindStringSubmatch(ref)
		if m == nil {
			err = errors.New("a variable is written ${NAME}, with letters, digits and _ only; write $${ for a plain ${")
			return ""
		}
		value, set := os.LookupEnv(m[1])
		if !set {
			err = unsetError("the environment variable " + m[1] + " is not set: export it")
		} else if value == "" {
			err = unsetError("the environment variable " + m[1] + " is empty: give it a value")
		}
		return value
	})
	return text, err
}
