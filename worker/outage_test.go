package worker_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/workflows"
)

// losingAnswers returns the pipeline through a client whose calls of one method reach the server, and then end with code.
func (s *site) losingAnswers(method string, code codes.Code) *starter.Pipeline {
	s.Helper()
	lose := func(ctx context.Context, name string, in, out any, c *grpc.ClientConn, call grpc.UnaryInvoker, o ...grpc.CallOption) error {
		if err := call(ctx, name, in, out, c, o...); err != nil || !strings.HasSuffix(name, "/"+method) {
			return err
		}
		return status.Error(code, "no answer")
	}
	c, err := client.DialContext(s.ctx, client.Options{
		HostPort: s.address, Logger: log.NewStructuredLogger(quiet),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(lose)}},
	})
	s.must(err)
	s.Cleanup(c.Close)
	p, err := starter.New(c, starter.Options{TaskQueue: s.name}).Local(s.load())
	s.must(err)
	return p
}

func TestALostAnswerIsNeitherAFailureNorACancellation(t *testing.T) {
	const start, history = "StartWorkflowExecution", "GetWorkflowExecutionHistory"
	for _, tc := range []struct {
		method string
		code   codes.Code
	}{{start, codes.DeadlineExceeded}, {history, codes.DeadlineExceeded}, {history, codes.Canceled}} {
		t.Run(tc.method+" "+tc.code.String(), func(t *testing.T) {
			s := newSite(t)
			s.input(1, d1, d2)
			s.startWorker()
			p := s.losingAnswers(tc.method, tc.code)
			unknown := func(err error, workflowID string) {
				t.Helper()
				if !errors.Is(err, starter.ErrOutcomeUnknown) || errors.Is(err, starter.ErrFailed) || errors.Is(err, context.Canceled) {
					t.Errorf("%s: got %v, want an unknown outcome", workflowID, err)
				}
				equal(t, "start unconfirmed", errors.Is(err, wire.ErrUnconfirmedStart), tc.method == start)
				s.must(s.client.GetWorkflow(s.ctx, s.name+"/"+workflowID, "").Get(s.ctx, nil))
			}

			result, err := p.Run(s.ctx, workflows.RunDateInput{Date: d1}, nil)
			equal(t, "outcome", result.Outcome, starter.Unknown)
			unknown(err, d1)

			b, err := p.StartBackfill(s.ctx, workflows.BackfillInput{From: d2, To: d2})
			if err == nil {
				_, err = b.Wait(s.ctx, nil)
			}
			unknown(err, "backfill/"+d2+".."+d2)
			equal(t, "published", s.published(), d1+" "+d2)

			s.input(2, d1)
			s.must(s.execute(s.name+"/again", workflows.RunDate, workflows.RunDateInput{Pipeline: s.name, Date: d1}).Get(s.ctx, nil))
			_, err = p.Rollback(s.ctx, workflows.RollbackInput{Date: d1}, nil)
			unknown(err, "rollback/"+d1)
		})
	}
}
