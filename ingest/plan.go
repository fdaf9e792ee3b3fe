package ingest

import "math/bits"

// A span is a stretch of one part that a rank is to read.
type span struct {
	part     int
	from, to int64 // to may be Unknown: the end of the part
	done     *mask // records in between that were received before a resume
}

// records returns how many records s stands for. Its end must be known.
func (s span) records() int64 { return s.to - s.from - s.done.count(s.from, s.to) }

// after returns the index that has n of the span's records before it.
func (s span) after(n int64) int64 {
	index := s.from
	for n > 0 {
		index, n = index+n, s.done.count(index, index+n)
	}
	return index
}

// wholeParts returns a span for each part that may hold records, in the order of
// an epoch. counts, unless nil, overrides the listing's.
func wholeParts(parts []Part, counts []int64, shuffle bool, epoch random) []span {
	spans := make([]span, 0, len(parts))
	for i, p := range parts {
		if counts != nil {
			p.Records = counts[i]
		}
		if p.Records != 0 {
			spans = append(spans, span{part: i, to: p.Records})
		}
	}
	if shuffle {
		permute(epoch.fork(forParts), spans)
	}
	return spans
}

// total returns the number of records in spans, or Unknown.
func total(spans []span) int64 {
	var n int64
	for _, s := range spans {
		if s.to == Unknown {
			return Unknown
		}
		n += s.records()
	}
	return n
}

// share cuts spans into one stretch for each rank. Their records differ in
// number by at most one, and no more than ranks-1 parts are divided.
func share(spans []span, ranks int) [][]span {
	if ranks == 1 {
		return [][]span{spans}
	}
	records := total(spans)
	shares := make([][]span, ranks)
	cut := make([]span, 0, len(spans)+ranks)
	var rest span
	for rank := range shares {
		want := records / int64(ranks)
		if int64(rank) < records%int64(ranks) {
			want++
		}
		start := len(cut)
		for want > 0 {
			for rest.records() == 0 {
				rest, spans = spans[0], spans[1:]
			}
			taken := rest
			if rest.records() > want {
				taken.to = rest.after(want)
			}
			cut = append(cut, taken)
			want -= taken.records()
			rest.from = taken.to
		}
		shares[rank] = cut[start:]
	}
	return shares
}

// batchCount returns how many batches each rank gets of so many records in all.
func batchCount(records int64, o Options) int64 {
	step := int64(o.Ranks) * int64(o.BatchSize)
	switch {
	case records == Unknown:
		return Unknown
	case o.DropLast:
		return records / step
	default:
		return (records + step - 1) / step
	}
}

// A mask is a set of record indexes, none below its base. A nil mask is empty.
type mask struct {
	base  int64
	words []uint64
}

func (m *mask) has(index int64) bool {
	if m == nil {
		return false
	}
	bit := uint64(index - m.base)
	return bit/64 < uint64(len(m.words)) && m.words[bit/64]>>(bit%64)&1 != 0
}

func (m *mask) add(index int64) {
	bit := index - m.base
	for int64(len(m.words)) <= bit/64 {
		m.words = append(m.words, 0)
	}
	m.words[bit/64] |= 1 << (bit % 64)
}

// count returns how many of the indexes in [from, to) are in the set.
func (m *mask) count(from, to int64) int64 {
	if m == nil {
		return 0
	}
	from, to = max(from-m.base, 0), min(to-m.base, 64*int64(len(m.words)))
	var n int
	for from < to {
		width := min(64-from%64, to-from)
		n += bits.OnesCount64(m.words[from/64] >> (from % 64) << (64 - width))
		from += width
	}
	return int64(n)
}

// from returns a copy of the set without the indexes below base.
func (m *mask) from(base int64) *mask {
	rest := &mask{base: base}
	if m != nil {
		for index := max(base, m.base); index < m.base+64*int64(len(m.words)); index++ {
			if m.has(index) {
				rest.add(index)
			}
		}
	}
	return rest
}

// lanes takes turns among spans: a run from each of the open ones, and a new
// span in place of each that ends. With one lane, that is listing order.
type lanes struct {
	spans []span
	most  int
	open  []cursor // in the order of their turns
	next  int      // the first span not yet opened
}

// take returns where the next run starts, unless all spans have ended. A call of
// advance with that run must follow.
func (l *lanes) take() (cursor, bool) {
	if len(l.open) < l.most && l.next < len(l.spans) {
		l.next++
		return cursor{l.next - 1, l.spans[l.next-1].from}, true
	}
	if len(l.open) == 0 {
		return cursor{}, false
	}
	c := l.open[0]
	l.open = l.open[:copy(l.open, l.open[1:])]
	return c, true
}

func (l *lanes) advance(e extent) {
	if !e.Last {
		l.open = append(l.open, cursor{e.Span, e.To})
	}
}

func (l *lanes) ended() bool { return len(l.open) == 0 && l.next == len(l.spans) }
