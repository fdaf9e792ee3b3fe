package placement

import "slices"

// A stock is what one node has free.
type stock struct {
	free     vector
	gpus     []int64 // free units of each device
	custom   map[string]int64
	cordoned bool
}

func newStock(n *Node) stock {
	s := stock{
		free: vector{dimCPU: toUnits(n.Resources.CPU), dimMemory: n.MemoryLimit(), dimDisk: n.Resources.Disk},
		gpus: slices.Repeat([]int64{unit}, int(n.Resources.GPU)),
	}
	s.countGPUs()
	if len(n.Resources.Custom) > 0 {
		s.custom = make(map[string]int64, len(n.Resources.Custom))
		for name, amount := range n.Resources.Custom {
			s.custom[name] = toUnits(amount)
		}
	}
	return s
}

func (s *stock) offer() vector {
	if s.cordoned {
		return closed
	}
	return s.free
}

func (s *stock) countGPUs() {
	s.free[dimShare], s.free[dimDevices] = 0, 0
	for _, free := range s.gpus {
		s.free[dimShare] = max(s.free[dimShare], free)
		s.free[dimDevices] += free / unit
	}
}

// room returns how many of the demand's members fit, up to their count.
func (s *stock) room(d *demand) int {
	if s.cordoned {
		return 0
	}
	n := int64(d.count)
	for _, dim := range [...]int{dimCPU, dimMemory, dimDisk, dimDevices} {
		if need := d.need[dim]; need > 0 {
			n = min(n, s.free[dim]/need)
		}
	}
	if share := d.need[dimShare]; share > 0 {
		var shares int64
		for _, free := range s.gpus {
			shares += free / share
		}
		n = min(n, shares)
	}
	for _, c := range d.custom {
		n = min(n, s.custom[c.name]/c.amount)
	}
	return int(n)
}

func (s *stock) fits(d *demand) bool {
	for _, c := range d.custom {
		if s.custom[c.name] < c.amount {
			return false
		}
	}
	return !s.cordoned && s.free.covers(&d.need)
}

// chooseDevices picks GPUs for a member that fits. A share goes on the fullest
// device that holds it or, to spread, on the emptiest.
func (s *stock) chooseDevices(d *demand, spread bool) []int {
	if share := d.need[dimShare]; share > 0 {
		best := -1
		for i, free := range s.gpus {
			if free >= share && (best < 0 || spread && free > s.gpus[best] || !spread && free < s.gpus[best]) {
				best = i
			}
		}
		return []int{best}
	}
	var devices []int
	for i := 0; int64(len(devices)) < d.need[dimDevices]; i++ {
		if s.gpus[i] == unit {
			devices = append(devices, i)
		}
	}
	return devices
}

// adjust gives one member's needs back (sign 1) or takes them (sign -1).
func (s *stock) adjust(d *demand, devices []int, sign int64) {
	for dim := range dimShare {
		s.free[dim] += sign * d.need[dim]
	}
	for _, c := range d.custom {
		s.custom[c.name] += sign * c.amount
	}
	if len(devices) == 0 {
		return
	}
	each := d.need[dimShare]
	if each == 0 {
		each = unit
	}
	for _, device := range devices {
		s.gpus[device] += sign * each
	}
	s.countGPUs()
}

// A journal lists the nodes of the latest events of some kind.
type journal struct {
	nodes     []int
	forgotten int
}

func (j *journal) add(node int) {
	const keep = 4096
	if len(j.nodes) == 2*keep {
		j.nodes, j.forgotten = append(j.nodes[:0], j.nodes[keep:]...), j.forgotten+keep
	}
	j.nodes = append(j.nodes, node)
}

// len returns the number of events there have ever been.
func (j *journal) len() int { return j.forgotten + len(j.nodes) }

// since returns the nodes of all but the first n events, if it still has them.
func (j *journal) since(n int) (nodes []int, ok bool) {
	if n < j.forgotten {
		return nil, false
	}
	return j.nodes[n-j.forgotten:], true
}

// A ledger is what every node has free, with an index to search it by.
type ledger struct {
	stocks  []stock
	index   index
	cursor  int     // where Spread goes on from
	changed journal // for masks to catch up on
}

func newLedger(nodes []Node) *ledger {
	l := &ledger{stocks: make([]stock, len(nodes)), index: newIndex(len(nodes))}
	for i := range nodes {
		l.stocks[i] = newStock(&nodes[i])
		l.reindex(i)
	}
	return l
}

func (l *ledger) reindex(node int) {
	l.index.set(node, l.stocks[node].offer())
	l.changed.add(node)
}

// next returns the first node at or after from that is in the mask and whose
// free amounts cover need, or -1.
func (l *ledger) next(from int, need *vector, in *mask) int {
	if in == nil {
		return l.index.next(from, need)
	}
	from, _ = slices.BinarySearch(in.nodes, from)
	if i := in.indexOver(l).next(from, need); i >= 0 {
		return in.nodes[i]
	}
	return -1
}

// A seat is one member's place in a ledger.
type seat struct {
	demand  *demand // nil while the seat is not taken
	node    int
	devices []int
}

func (l *ledger) take(node int, d *demand, spread bool) seat {
	s := &l.stocks[node]
	devices := s.chooseDevices(d, spread)
	s.adjust(d, devices, -1)
	l.reindex(node)
	return seat{demand: d, node: node, devices: devices}
}

// vacate gives back the seats that are taken.
func (l *ledger) vacate(seats []seat) {
	for i := range seats {
		if s := &seats[i]; s.demand != nil {
			l.stocks[s.node].adjust(s.demand, s.devices, 1)
			l.reindex(s.node)
			s.demand = nil
		}
	}
}
