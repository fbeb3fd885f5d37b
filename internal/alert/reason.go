package alert

import (
	"regexp"
	"slices"
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/wire"
)

var kinds = map[string]string{
	string(fault.Settings):    "the pipeline's settings do not fit",
	string(fault.Data):        "the input cannot be read or transformed",
	string(fault.Storage):     "the storage needs attention",
	string(fault.NotArrived):  "its input has not arrived",
	string(fault.Moved):       "the input kept changing",
	string(fault.Timeout):     "the run passed its timeout",
	wire.ErrorOtherDefinition: "the workers hold different definitions",
	wire.ErrorPending:         "a commit is pending",
}

// causes are the phrases of an error that may be passed on.
var causes = []string{
	"connection refused", "connection reset", "no such host", "network is unreachable", "no route to host", "i/o timeout", "deadline exceeded",
	"certificate", "too many connections", "too many clients", "authentication failed", "permission denied", "access denied",
	"no space left", "read-only file system", "out of memory", "database is locked", "does not exist", "unknown pipeline",
}

var failedCheck = regexp.MustCompile(`check \d{1,3} \((min_rows|not_null|unique|accepted_values|max_shrink|sql)\)`)

// Reason says why a run failed. An error can quote rows and addresses anywhere,
// so nothing of it is passed on but phrases that are known to hold neither.
func Reason(kind, message string) string {
	if checks := slices.Compact(failedCheck.FindAllString(message, 5)); len(checks) > 0 && kind == string(fault.Data) {
		return "it did not pass " + strings.Join(checks, ", ")
	}
	reason, known := kinds[kind]
	if !known {
		reason = "the source, the sink or a worker kept failing"
	}
	return reason + causeIn(message)
}

func causeIn(message string) string {
	message = strings.ToLower(message)
	if i := slices.IndexFunc(causes, func(cause string) bool { return strings.Contains(message, cause) }); i >= 0 {
		return " (" + causes[i] + ")"
	}
	return ""
}
