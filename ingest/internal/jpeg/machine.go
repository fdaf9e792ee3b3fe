package jpeg

const (
	// lanes is as many as the registers of amd64 hold. The generator has it too.
	lanes = 5
	// A lane returns to Go after at most this many blocks.
	routeBlocks  = 120 // when skipping
	decodeBlocks = 48  // when decoding, so that the coefficients stay in the cache
)

// A machine advances lanes through a stream, one step of each in turn, so that
// the processor overlaps their look-ups. No branch depends on the data: a lane
// counts coefficient slots, 64 to a block, and its route says which table
// follows each slot. Block 0 is where idle lanes rest, and after the route's
// last slot comes the table that stops the machine. A lane that is to do fewer
// blocks starts further along.
type machine struct {
	pos  [lanes]uint32 // of the next bit
	slot [lanes]uint32 // of the last coefficient passed

	route  [(routeBlocks + 1) * 64]uint16
	length int // of the route, in blocks

	// ends is the result of skipping: the position after each block.
	ends [lanes][routeBlocks + 1]uint32
	// coefs is the result of decoding. It is zero beforehand, and each slot is
	// stored at its place.
	coefs  [lanes][decodeBlocks + 1]block
	places [(decodeBlocks + 1) * 64]uint16

	tables
}

func newMachine() *machine {
	m := new(machine)
	m.setFixedEntries()
	m.route[0] = idleTable
	for slot := range m.places {
		m.places[slot] = uint16(slot&^63) + uint16(unzigzag[slot&63])
	}
	return m
}

// setRoute idles every lane, and lays out as many repeats of blocks as fit in limit.
func (m *machine) setRoute(blocks []scanBlock, limit int, skipping bool) {
	m.pos, m.slot = [lanes]uint32{}, [lanes]uint32{}
	m.length = limit / len(blocks) * len(blocks)
	route := m.route[63:][:m.length*64+1]
	for i := range blocks {
		b, slots := &blocks[i], route[64*i:][:64]
		fill(slots, uint16(singleTable(b.ac)))
		slots[0] = uint16(singleTable(b.dc))
		if skipping {
			dc, ac := m.loadSkips(b)
			fill(slots[:1+lastSkip+1], uint16(ac))
			slots[0] = uint16(dc)
		}
	}
	repeat(route, 64*len(blocks))
	route[m.length*64] = stopTable
}

// start sets a lane to do n blocks from pos. They are the route's last n, so n
// is a whole number of repeats.
func (m *machine) start(lane int, pos uint32, n int) {
	m.pos[lane], m.slot[lane] = pos, uint32(m.firstBlock(n)*64-1)
}

// firstBlock is the number of the first of the route's last n blocks.
func (m *machine) firstBlock(n int) int { return m.length + 1 - n }

// blocksLeft is how many blocks a lane has yet to finish. For a lane that
// stopped the machine, any at all means that it met a bad code.
func (m *machine) blocksLeft(lane int) int { return m.length + 1 - int(m.slot[lane]+1)/64 }

func (m *machine) idle(lane int) { m.pos[lane], m.slot[lane] = 0, 0 }

// busy reports whether any lane has work. The machine never stops otherwise.
func (m *machine) busy() bool { return m.slot != [lanes]uint32{} }

// skipPlain runs until a lane stops, and returns that lane. It fills ends.
func skipPlain(m *machine, data []byte) int {
	for {
		for lane, slot := range &m.slot {
			if slot == 0 {
				continue
			}
			s := m.steps[m.find(int(m.route[slot]), window(data, m.pos[lane]))]
			if s.isLink() {
				return lane
			}
			slot = min(slot+s.advance(), (slot+1)|63)
			m.slot[lane] = slot
			m.pos[lane] += s.length()
			m.ends[lane][slot/64] = m.pos[lane]
		}
	}
}

// decodePlain runs until a lane stops, and returns that lane. It fills coefs.
// The end of a block stores its value, zero, in the block's last slot.
func decodePlain(m *machine, data []byte) int {
	for {
		for lane, slot := range &m.slot {
			if slot == 0 {
				continue
			}
			w := window(data, m.pos[lane])
			i := m.find(int(m.route[slot]), w)
			s := m.steps[i]
			if s.isLink() {
				return lane
			}
			slot = min(slot+s.advance(), (slot+1)|63)
			m.slot[lane] = slot
			m.pos[lane] += s.length()
			m.coefs[lane][slot/64][m.places[slot]%64] = m.value(i, s, w)
		}
	}
}
