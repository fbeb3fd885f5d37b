package transform

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/duck"
	"github.com/idemdata/idem/internal/period"
)

const inputTable = "input"

// query is a running filter or sql step.
type query struct {
	batch.Reader // the step's rows
	session      *duck.Session
	in           *input
	scanInput    func() (batch.Reader, error)
	spool        *spool
	lookups      []*lookup
}

func (s step) applyQuery(ctx context.Context, date period.Period, in *input, lookups map[string]Opener) (batch.Reader, error) {
	q := &query{in: in}
	tables := []duck.Table{{
		Name:   inputTable,
		Schema: func() (*arrow.Schema, error) { return in.Schema(), nil },
		Scan:   func([]string) (batch.Reader, error) { return q.scanInput() },
	}}
	for _, name := range slices.Sorted(maps.Keys(lookups)) {
		l := &lookup{ctx: ctx, name: name, open: lookups[name]}
		q.lookups = append(q.lookups, l)
		tables = append(tables, duck.Table{Name: name, Lookup: true, Schema: l.schema, Scan: l.scan})
	}
	var err error
	if q.session, err = duck.Open(ctx, date, tables...); err != nil {
		return nil, err
	}
	if s.Filter != "" {
		q.Reader, err = q.filter(s)
	} else {
		q.Reader, err = q.run(s.sql())
	}
	if err != nil {
		err = q.rootCause(err)
		_ = q.Close()
		return nil, err
	}
	return q, nil
}

// run starts a SELECT. The input streams through it, unless it is read more than once.
func (q *query) run(sql duck.SQL) (batch.Reader, error) {
	statement, err := q.session.Parse(sql)
	if err != nil {
		return nil, err
	}
	several, needs, err := statement.Passes()
	if err != nil {
		return nil, err
	}
	q.scanInput = once(q.in)
	if several {
		q.spool = &spool{}
		if err := q.spool.fill(q.in, needs, q.session.TempFile); err != nil {
			return nil, err
		}
		q.scanInput = q.spool.scan
	}
	return statement.Run()
}

func once(r batch.Reader) func() (batch.Reader, error) {
	used := false
	return func() (batch.Reader, error) {
		if used {
			return nil, errors.New("DuckDB read the input more often than its plan showed")
		}
		used = true
		return r, nil
	}
}

func (q *query) Next() (arrow.RecordBatch, error) {
	b, err := q.Reader.Next()
	if err == nil {
		return b, nil
	}
	if batch.IsEnd(err) {
		if err := q.in.drain(); err != nil {
			return nil, err
		}
	}
	return nil, q.rootCause(err)
}

// rootCause reads the lookups to their ends, and prefers their errors: see output.rootCause.
func (q *query) rootCause(err error) error {
	if q.in.err != nil && !batch.IsEnd(q.in.err) {
		return q.in.err
	}
	for _, l := range q.lookups {
		if err := l.drain(); err != nil {
			return err
		}
	}
	return err
}

func (q *query) Close() error {
	var err error
	if q.Reader != nil {
		err = q.Reader.Close()
	}
	err = errors.Join(err, q.session.Close())
	if q.spool != nil {
		err = errors.Join(err, q.spool.close())
	}
	for _, l := range q.lookups {
		err = errors.Join(err, l.close())
	}
	return err
}

// lookup opens a lookup as often as a query scans it.
type lookup struct {
	ctx    context.Context
	name   string
	open   Opener
	passes []*input // those that are open
	unread bool     // the last pass has given only its schema
}

func (l *lookup) begin() (*input, error) {
	if n := len(l.passes); n > 0 && batch.IsEnd(l.passes[n-1].err) {
		finished := l.passes[n-1]
		l.passes = l.passes[:n-1]
		if err := finished.Reader.Close(); err != nil {
			return nil, err
		}
	}
	r, err := l.open()
	if err != nil {
		return nil, fmt.Errorf("lookup %q: %w", l.name, err)
	}
	pass := &input{ctx: l.ctx, Reader: r}
	l.passes = append(l.passes, pass)
	return pass, nil
}

func (l *lookup) schema() (*arrow.Schema, error) {
	pass, err := l.begin()
	if err != nil {
		return nil, err
	}
	l.unread = true
	return pass.Schema(), nil
}

func (l *lookup) scan([]string) (batch.Reader, error) {
	if l.unread {
		l.unread = false
		return l.passes[len(l.passes)-1], nil
	}
	return l.begin()
}

func (l *lookup) drain() error {
	for _, pass := range l.passes {
		if err := pass.drain(); err != nil {
			return fmt.Errorf("lookup %q: %w", l.name, err)
		}
	}
	return nil
}

func (l *lookup) close() error {
	var err error
	for _, pass := range l.passes {
		err = errors.Join(err, pass.Reader.Close())
	}
	l.passes = nil
	return err
}
