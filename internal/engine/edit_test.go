package engine

import (
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
)

func TestAnEditKeepsHowEarlierDatesWereSpelt(t *testing.T) {
	for name, c := range map[string]struct{ separator, first, later, wantFirst, wantLater string }{
		"decimal comma":  {"\t", "1.234,5", "2.500", "1234.5", "2500"},
		"thousands":      {";", "1,234,000", "1,234", "1234000", "1234"},
		"decimal point":  {";", "1.5", "1.234", "1.5", "1.234"},
		"day first":      {",", "25/03/2024", "01/04/2024", "2024-03-25", "2024-04-01"},
		"another mark":   {"\t", "1.234,5", "2.5", "1234.5", "2.5"},
		"no mark at all": {"\t", "1.234", "12", "1.234", "12"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, feed("{date}.csv", ""))
			p.write(d1+".csv", "v"+c.separator+"n | "+c.first+c.separator+"1")
			p.write(d2+".csv", "v"+c.separator+"n | "+c.later+c.separator+"1")
			p.publish(d1)
			// More edits than the ledger keeps schemas.
			for _, word := range []string{"a", "b", "c", "d", "e"} {
				p.define(feed("{date}.csv", "null_values: ["+word+"]"))
				report := p.publish(d2)
				if p.holds(d2, c.wantLater+",1"); name == "no mark at all" {
					p.warns(report, "`v: float`")
					return
				}
			}
			p.quietly(d1, c.wantFirst+",1")
		})
	}
}

func TestEarlierSpellingsYieldToValuesAndEndWithTheirSetting(t *testing.T) {
	p := newProject(t, feed("{date}.csv", "decimal: ','"))
	p.write(d1+".csv", "v\tday | 1.234\t25/03/2024")
	p.write(d2+".csv", "v\tday | 2.500\t03/26/2024")
	p.quietly(d1, "1234,2024-03-25")
	p.define(feed("{date}.csv", ""))
	p.publish(d2)
	p.holds(d2, "2.5,2024-03-26")
}

func TestAnEditThatRetypesAnotherColumnWarns(t *testing.T) {
	p := newProject(t, feed("{date}.csv", ""))
	p.write(d1+".csv", "code,n | A1,1")
	p.write(d2+".csv", "code,n | 1.20,x")
	p.publish(d1)
	p.define(feed("{date}.csv", "columns: {n: text}"))
	lines := offers(strings.Join(p.publish(d2).Warnings, " "))
	p.define(feed("{date}.csv", "columns: {n: text, "+strings.Join(lines, ", ")+"}"))
	p.quietly(d2, "1.20,x")
}

func TestWhatASettingGaveEndsWithIt(t *testing.T) {
	for name, c := range map[string]struct{ before, first, after, second, want string }{
		"the delimiter": {"delimiter: ';'", "id;v | 1;4,5 | 2;1.234,5", "delimiter: ','", "id,v | 1,1.250", "1,1.25"},
		"thousands":     {"thousands: '.'", "id,v | 1,1.250", "", "id,v | 1,1.250", "1,1.25"},
		"the point":     {"decimal: '.'", "id;v | 1;1.250", "", "id;v | 1;1.250", ""},
		"formats":       {"columns: {v: {type: date, formats: ['%d/%m/%Y']}}", "id,v | 1,03/04/2024", "", "id,v | 1,03/04/2024", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, feed("{date}.csv", c.before))
			p.write(d1+".csv", c.first)
			p.publish(d1)
			p.define(feed("{date}.csv", c.after))
			if p.write(d2+".csv", c.second); c.want == "" { // as in a new sink, the value can be read in two ways
				p.fails(d2, fault.Data)
				return
			}
			p.publish(d2)
			p.holds(d2, c.want)
		})
	}
}

func TestTheAdviceOfNullValuesKeepsTheEscapes(t *testing.T) {
	const settings = `escape: '\', quote: none, null_values: `
	p := newProject(t, feed("{date}.csv", settings+`['\N']`))
	p.write(d1+".csv", `n,s | 1,a`)
	p.write(d2+".csv", `n,s | n/a,\N`)
	p.publish(d1)
	const offered = `["\\N", "n/a"]`
	p.fails(d2, fault.Data, "null_values: "+offered)
	p.define(feed("{date}.csv", settings+offered))
	p.publish(d2)
	p.holds(d2, "(null),(null)")
}
