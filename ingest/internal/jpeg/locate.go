package jpeg

import (
	"slices"

	"github.com/millrace/millrace/ingest/internal/scratch"
)

// Nothing in a scan marks where a block starts. But a lane that starts at an
// arbitrary bit soon falls into step with the true sequence of blocks, and then
// stays in step. So each lane walks its own share of the scan from a guess, and
// a little into the next share. Where two walks pass the same position at the
// start of an MCU, they are one from there on. A wrong guess costs only time:
// the walk from the scan's true start goes on alone until it meets another.
const (
	// minShare is the least number of bits worth a lane of its own.
	minShare = 4 << 10
	// overlap is how many bits a walk goes into the next share.
	overlap = 4 << 10
	// settled is the number of blocks after which a bad code ends a walk. Before
	// that it is taken for the result of the guess, and the walk starts again.
	settled = 256
)

// A locator finds the position of every block of a sequential scan.
type locator struct {
	machine *machine
	stream  *stream
	kernels *kernels
	period  int // blocks after which the scan's Huffman tables repeat

	// A walk is a position, and then the position after each block from there.
	walks [lanes][]uint32
	truth []uint32 // the walk from the start of the scan
}

// locate returns the position at which each block of s starts.
func (l *locator) locate(s *scan) ([]uint32, error) {
	total := s.total() * s.size
	if total > int(l.stream.end())/2 { // a block has two codes at least
		return nil, errCut
	}
	l.period = tablePeriod(s.blocks())
	l.machine.setRoute(s.blocks()[:l.period], routeBlocks, true)
	if s.intervals() > 1 {
		err := l.walkIntervals(total, s.interval*s.size)
		return l.truth, err
	}
	l.guess(total)
	l.truth = append(l.truth[:0], l.stream.bounds[0])
	for _, walk := range l.walks {
		if err := l.join(walk, total); err != nil {
			return nil, err
		}
	}
	for len(l.truth) <= total {
		if err := l.extend(total); err != nil {
			return nil, err
		}
	}
	if l.truth[total] > l.stream.end() {
		return nil, errCut
	}
	return l.truth[:total], nil
}

// tablePeriod returns the length of the shortest pattern of Huffman tables that
// makes up blocks. Walks that differ by whole patterns cannot be told apart.
func tablePeriod(blocks []scanBlock) int {
	same := func(a, b scanBlock) bool { return a.dc == b.dc && a.ac == b.ac }
	period := 1
	for len(blocks)%period != 0 || !slices.EqualFunc(blocks[period:], blocks[:len(blocks)-period], same) {
		period++
	}
	return period
}

// finished returns the position after each block that a lane has done, of the n
// that it was started on, as far as they make whole periods.
func (l *locator) finished(lane, n int) []uint32 {
	done := n - l.machine.blocksLeft(lane)
	return l.machine.ends[lane][l.machine.firstBlock(n):][:done-done%l.period]
}

// guess fills walks.
func (l *locator) guess(total int) {
	m, begin, end := l.machine, l.stream.bounds[0], l.stream.end()
	shares := min(lanes, max(1, int(end-begin)/minShare))
	share := (end - begin) / uint32(shares)
	// Short legs keep the lanes of a small scan from running far past their goals.
	leg := min(m.length, ceilDiv(total/(4*shares)+1, l.period)*l.period)
	var goals [lanes]uint32
	for lane := range l.walks {
		l.walks[lane] = l.walks[lane][:0]
		if lane < shares {
			pos := begin + uint32(lane)*share
			goals[lane] = min(pos+share+overlap, end)
			l.walks[lane] = append(l.walks[lane], pos)
			m.start(lane, pos, leg)
		}
	}
	for m.busy() {
		lane := l.kernels.skip(m, l.stream.bytes)
		l.walks[lane] = append(l.walks[lane], l.finished(lane, leg)...)
		walk, pos, bad := l.walks[lane], m.pos[lane], m.blocksLeft(lane) > 0
		switch {
		case pos >= goals[lane] || len(walk) > total || bad && (lane == 0 || len(walk) > settled || pos+maxCodeBits > end):
			m.idle(lane)
		case bad:
			l.walks[lane] = append(l.walks[lane][:0], pos+1)
			m.start(lane, pos+1, leg)
		default:
			m.start(lane, pos, leg)
		}
	}
}

// join extends truth until it meets walk, and then adopts the rest of walk.
func (l *locator) join(walk []uint32, total int) error {
	if len(walk) == 0 {
		return nil
	}
	at, _ := slices.BinarySearch(l.truth, walk[0])
	at -= at % l.period
	for i := 0; i < len(walk) && len(l.truth) <= total; {
		switch {
		case at >= len(l.truth):
			if err := l.extend(total); err != nil {
				return err
			}
		case l.truth[at] < walk[i]:
			at += l.period
		case l.truth[at] > walk[i]:
			i += l.period
		default:
			l.truth = append(l.truth, walk[min(len(walk), i+len(l.truth)-at):]...)
			return nil
		}
	}
	return nil
}

// extend adds some blocks to truth, on one lane.
func (l *locator) extend(total int) error {
	m, end := l.machine, l.stream.end()
	pos := l.truth[len(l.truth)-1]
	if pos >= end {
		return errCut
	}
	n := min(total+1-len(l.truth), 24/l.period*l.period)
	m.start(0, pos, n)
	l.kernels.skip(m, l.stream.bytes)
	if m.blocksLeft(0) > 0 {
		return overrun(m.pos[0], end)
	}
	l.truth = append(l.truth, l.finished(0, n)...)
	return nil
}

// walkIntervals fills truth for a scan with a restart marker every so many
// blocks, where there is no need to guess.
func (l *locator) walkIntervals(total, every int) error {
	m, bounds := l.machine, l.stream.bounds
	l.truth = scratch.Resized(l.truth, total)
	var legs [lanes]struct{ block, n int }
	start := func(lane, block int, pos uint32) {
		legs[lane].block, legs[lane].n = block, min(m.length, every-block%every, total-block)
		l.truth[block] = pos
		m.start(lane, pos, legs[lane].n)
	}
	next := 0 // interval
	for ; next < min(lanes, len(bounds)-1); next++ {
		start(next, next*every, bounds[next])
	}
	for m.busy() {
		lane := l.kernels.skip(m, l.stream.bytes)
		block, n := legs[lane].block, legs[lane].n
		pos, end := m.pos[lane], bounds[block/every+1]
		if m.blocksLeft(lane) > 0 || pos > end {
			return overrun(pos, end)
		}
		copy(l.truth[block+1:], l.finished(lane, n)[:n-1])
		switch block += n; {
		case block%every != 0 && block < total:
			start(lane, block, pos)
		case next < len(bounds)-1:
			start(lane, next*every, bounds[next])
			next++
		default:
			m.idle(lane)
		}
	}
	return nil
}
