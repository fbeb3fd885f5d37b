package engine

import (
	"testing"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

// followRepairs runs what status advises for the first two dates, and wants both to be ok then.
func (p *fixture) followRepairs() {
	p.Helper()
	statuses, err := p.job.Status(p.Context(), p.date(d1), p.date(d2), sink.Glance)
	p.must(err)
	for _, r := range p.job.Advise(statuses).Repairs {
		p.must(p.job.PrepareBackfill(p.Context(), r.First, r.Last, wire.Guards{}))
		for date := range period.Range(r.First, r.Last) {
			req := guarded(date.String(), wire.Guards{Rerun: r.Rerun})
			req.Force = r.Force
			_, err := p.attempt(req)
			p.must(err)
		}
	}
	p.is(d1, OK)
	p.is(d2, OK)
}

func TestARepairCoversTheDatesThatItGivesAType(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id,refund | 1,")
	p.publish(d1)
	p.write("in/"+d2+".csv", "id,refund | 2,9.5")
	p.followRepairs()
	p.hasTypes("int,float", d1, d2)
}

func TestARepairCoversTheDatesThatReadAHeldOne(t *testing.T) {
	db := sqltest.SQLite(t)
	db.Do(`CREATE TABLE stage (n bigint, day date); CREATE TABLE final (total bigint, day date);
		INSERT INTO stage VALUES (1, '2024-03-01'), (2, '2024-03-02')`)
	p := newProject(t, between(queryAt(db.Address, "SELECT n + coalesce((SELECT total FROM final WHERE day < $run_date), 0) "+
		"AS total, day FROM stage WHERE day = $run_date"), tableAt(db.Address, "final")))
	p.publish(d1)
	db.Do("UPDATE stage SET n = 10 WHERE n = 1")
	p.publish(d1)
	p.rollBack(d1)
	p.publish(d2)
	p.followRepairs()
	db.Want("SELECT total FROM final", "10", "12")
}
