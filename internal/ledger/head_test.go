package ledger

import (
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
)

func TestClaim(t *testing.T) {
	var h Head
	for _, c := range []struct {
		owner Owner
		kind  fault.Kind
		ends  string
	}{
		{Owner{"", "{run_id}", "day"}, "", ""},
		{Owner{"a", "{run_id}", "day"}, "", "a"},
		{Owner{"", "{run_id}", "day"}, "", "a"},
		{Owner{"b", "{run_id}", "day"}, fault.Settings, "a"},
		{Owner{"a", "{date}", "day"}, fault.Settings, "a"},
		{Owner{"", "{run_id}", "hour"}, fault.Settings, "a"},
	} {
		if wantKind(t, h.Claim(c.owner, "out"), c.kind); h.Owner != (Owner{c.ends, "{run_id}", "day"}) {
			t.Fatalf("after the claim of %+v the owner is %+v", c.owner, h.Owner)
		}
	}
}

func TestOneSchemaAPipeline(t *testing.T) {
	ints, floats := schema.Schema{{Name: "n", Type: schema.Int}}, schema.Schema{{Name: "n", Type: schema.Float}}
	var h Head
	for _, c := range []struct {
		says string
		ok   bool
	}{
		{"the first date settles it", h.Settle("def", "d1", nil, floats)},
		{"its only user is free", h.Bound("def", "d1") == nil && h.Settle("def", "d1", nil, ints)},
		{"another date is bound", h.Bound("def", "d2").Equal(ints)},
		{"a rival that inferred otherwise loses", !h.Settle("def", "d2", nil, floats)},
		{"a rival that inferred the same joins", h.Settle("def", "d2", nil, ints)},
		{"then the first is bound too", h.Bound("def", "d1").Equal(ints)},
		{"another definition starts afresh", h.Bound("edited", "d2") == nil},
	} {
		if !c.ok {
			t.Errorf("it does not hold that %s", c.says)
		}
	}
}
