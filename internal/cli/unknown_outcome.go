package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/starter"
)

// withCommand adds to an error the command to type next.
func (a *app) withCommand(err error, purpose string, args []string) error {
	return fmt.Errorf("%w\n%s:\n  %s", err, purpose, a.commandLine(args...))
}

const goesOn = "The run goes on without this command. To follow it"

// adviseUnknown says what to do if the command did not see its workflow end, and leaves other errors
// as they are. The arguments in again repeat the command, and those in follow wait for a running workflow.
func (s *session) adviseUnknown(err error, again, follow []string) error {
	switch {
	case !errors.Is(err, starter.ErrOutcomeUnknown):
		return err
	case s.worker != nil:
		return s.app.withCommand(err, "The run's worker ends with this command, perhaps after a commit. To carry on", again)
	case errors.Is(err, wire.ErrUnconfirmedStart):
		return s.app.withCommand(err, "The run may have started. To follow it, or else to start it", again)
	default:
		return s.app.withCommand(err, goesOn, follow)
	}
}

// adviseRepeat is adviseUnknown for run and rollback. Repeated without --force,
// they wait for the running workflow and then find nothing left to do.
func (s *session) adviseRepeat(cmd *cobra.Command, err error) error {
	var file []string // stays empty for a run given by flags
	for _, arg := range cmd.Flags().Args() {
		file = append(file, pathArgument(arg))
	}
	if errors.Is(err, starter.ErrOutcomeUnknown) && errors.Is(err, context.Canceled) && s.worker == nil {
		// Repeating the command would redo what the user has just cancelled.
		return s.app.withCommand(err, "To see what is published", slices.Concat([]string{"status"}, file, givenFlags(cmd, "date")))
	}
	flags := slices.Concat([]string{"date", "backfill", "downstream"}, adhocFlagNames, clusterFlagNames)
	follow := slices.Concat([]string{cmd.Name()}, file, givenFlags(cmd, flags...))
	return s.adviseUnknown(err, slices.Concat(follow, givenFlags(cmd, "force")), follow)
}
