package engine

import (
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
)

// offered returns the lines for columns that the failure of a date gives.
func (p *fixture) offered(date string, mentions ...string) []string {
	p.Helper()
	_, err := p.attempt(request(date))
	p.wantError(err, fault.Data, mentions...)
	return offers(err.Error())
}

func TestAnOfferedLineKeepsTheColumnsOtherSettings(t *testing.T) {
	p := newProject(t, feed("{date}.csv", "columns: {Fee: {type: float, aliases: [charge]}}"))
	p.write(d1+".csv", "id,charge | 1,5")
	p.write(d2+".csv", "id,price | 2,6")
	p.publish(d1)
	p.define(feed("{date}.csv", "columns: {"+p.offered(d2, "aliases: [charge, price]")[0]+"}"))
	p.quietly(d2, "2,6")
	p.hasColumns(d2, "id int, Fee float")
	p.is(d1, OK)
}

func TestAllOfADatesChangesAreNamedAtOnce(t *testing.T) {
	p := newProject(t, feed("{date}.csv", ""))
	p.write(d1+".csv", "id,a,b | 1,2,3")
	p.write(d2+".csv", "id,x,y | 4,5,6")
	p.publish(d1)
	p.fails(d2, fault.Data, `"a" is missing`, `Also missing: ["b"]`, `New: ["x" "y"]`)
	p.define(feed("{date}.csv", "columns: {a: {aliases: [x]}, b: {aliases: [y]}}"))
	p.quietly(d2, "4,5,6")
}

func TestLongRowsAreOfferedAColumnByPosition(t *testing.T) {
	p := newProject(t, feed("in.csv", ""))
	p.write("in.csv", "id,name | 1,a | 2,b | 3,c | 4,d,note")
	p.define(feed("in.csv", "pad_rows: true, columns: {"+p.offered(d1, "pad_rows: true")[0]+"}"))
	p.quietly(d1, "1,a,(null) | 2,b,(null) | 3,c,(null) | 4,d,note")
}

func TestMySQLsEscapesAreOffered(t *testing.T) {
	p := newProject(t, feed("in.csv", ""))
	p.write("in.csv", `id,name | 1,a | 2,b | 3,c\,d`)
	p.fails(d1, fault.Data, `set escape: "\\" and quote: none`)
	p.define(feed("in.csv", `escape: "\\", quote: none`))
	p.quietly(d1, "1,a | 2,b | 3,c,d")
}

func TestAColumnThatOnlyAStepNamesIsOfferedOptional(t *testing.T) {
	const step = "transform: [{sql: 'SELECT id, fee FROM input'}]"
	p := newProject(t, feed("in.jsonl", "", step))
	p.write("in.jsonl", `{"id":1}`)
	p.fails(d1, fault.Settings, "optional: true")
	p.define(feed("in.jsonl", "columns: {fee: {type: float, optional: true}}", step))
	p.quietly(d1, "1,(null)")
}

func TestADateThatIsEmptyForTheOrderOfItsYearsWarns(t *testing.T) {
	p := newProject(t, feed("in.csv", "date_column: day"))
	p.write("in.csv", "day,n | 24/03/01,1 | 24/03/15,2")
	lines := offers(strings.Join(p.publish(d1).Warnings, " "))
	if len(lines) != 2 {
		t.Fatalf("it offers %q", lines)
	}
	p.define(feed("in.csv", "date_column: day, columns: {"+lines[1]+"}"))
	p.quietly(d1, d1+",1")
}
