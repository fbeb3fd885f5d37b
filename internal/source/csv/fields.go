package csv

import "math/bits"

// oddField is set in the bound after a field that takes more than dropping its outer quotes.
const oddField = 1 << 31

// oddByte is a byte that blockBits.odd points out.
type oddByte struct{ offset, field uint32 }

// findFields turns the bitmaps into bounds, ends and afterQuote.
func (p *piece) findFields() {
	ends, odd := p.ends[:0], p.odd[:0]
	n := 1
	for i := range p.bitmaps.blocks {
		m := &p.bitmaps.blocks[i]
		for e := m.rowEnds; e != 0; e &= e - 1 {
			ends = append(ends, uint32(n+bits.OnesCount64(m.separators&(e&-e-1))))
		}
		for o := m.odd; o != 0; o &= o - 1 {
			field := n - 1 + bits.OnesCount64(m.separators&(o&-o-1))
			if len(odd) > 0 && odd[len(odd)-1].field == uint32(field) {
				odd = odd[:len(odd)-1] // stray text can only be a field's last odd byte
			}
			odd = append(odd, oddByte{uint32(i*blockBytes + bits.TrailingZeros64(o)), uint32(field)})
		}
		n += bits.OnesCount64(m.separators)
	}
	p.ends, p.odd = ends, odd
	p.bounds = withRoom(p.bounds[:0], n+slack)[:n]
	p.bounds[0] = 0
	listBounds(p.bounds[1:], p.bitmaps.blocks)

	p.afterQuote = nil
	for _, o := range odd {
		p.bounds[o.field+1] |= oddField
		if p.text[o.offset] == p.quote && p.escape == 0 {
			continue
		}
		if _, ok := p.appendValue(nil, p.field(int(o.field))); !ok {
			p.afterQuote = append(p.afterQuote, int(o.offset))
		}
	}
}

// listBoundsPortable fills bounds with the offset after each separator.
func listBoundsPortable(bounds []uint32, blocks []blockBits) {
	n := 0
	for i := range blocks {
		for s := blocks[i].separators; s != 0; s &= s - 1 {
			bounds[n] = uint32(i*blockBytes + 1 + bits.TrailingZeros64(s))
			n++
		}
	}
}
