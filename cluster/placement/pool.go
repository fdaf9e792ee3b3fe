package placement

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ErrBusy says that a request fits the pool's nodes, but not beside the work
// that they hold now.
var ErrBusy = errors.New("placement: no room now")

// An Assignment is one member's place. It holds the member's resources until
// it is given to Pool.Release.
type Assignment struct {
	// Node belongs to the pool: do not change it.
	Node *Node
	// Devices are the indexes of the member's GPUs on the node.
	Devices []int

	pool *Pool
	seat []seat // of length one, and shared by copies, so that it is released once
}

// VisibleDevices returns the member's value for CUDA_VISIBLE_DEVICES. It is
// empty for a member with no GPU, which hides them all.
func (a Assignment) VisibleDevices() string {
	names := make([]string, len(a.Devices))
	for i, device := range a.Devices {
		if a.Node.Devices != nil {
			names[i] = a.Node.Devices[device]
		} else {
			names[i] = strconv.Itoa(device)
		}
	}
	return strings.Join(names, ",")
}

// A Pool is a set of nodes and the work placed on them. The same calls in the
// same order give the same assignments. It is not safe for concurrent use.
type Pool struct {
	nodes  []Node // in the order in which they are filled
	byName map[string]int
	live   *ledger
	empty  *ledger // the same nodes with no work: what could ever fit
	masks  map[string]*mask
	masked int     // the masks' sizes, summed
	key    []byte  // scratch
	freed  journal // the changes that made room
}

// NewPool returns a pool of the nodes, with nothing placed. Nodes are filled in
// the order given, but those with GPUs last, so that other work does not take
// the CPUs and memory that GPU work will need.
func NewPool(nodes []Node) (*Pool, error) {
	p := &Pool{nodes: slices.Clone(nodes), byName: make(map[string]int, len(nodes)), masks: make(map[string]*mask)}
	slices.SortStableFunc(p.nodes, func(a, b Node) int {
		return cmp.Compare(min(a.Resources.GPU, 1), min(b.Resources.GPU, 1))
	})
	for i := range p.nodes {
		n := &p.nodes[i]
		if err := n.validate(); err != nil {
			return nil, fmt.Errorf("placement: node %q: %w", n.Name, err)
		}
		if _, taken := p.byName[n.Name]; taken {
			return nil, fmt.Errorf("placement: two nodes are named %q", n.Name)
		}
		p.byName[n.Name] = i
		n.Labels, n.Resources.Custom, n.Devices = maps.Clone(n.Labels), maps.Clone(n.Resources.Custom), slices.Clone(n.Devices)
	}
	p.live, p.empty = newLedger(p.nodes), newLedger(p.nodes)
	return p, nil
}

// Check returns nil if the request would fit with nothing else placed and no
// node cordoned, and otherwise an *UnfitError, or what is invalid in it.
func (p *Pool) Check(r Request) error {
	if err := r.validate(); err != nil {
		return err
	}
	return p.check(p.compile(r))
}

func (p *Pool) check(sh *shape) error {
	s := search{ledger: p.empty, shape: sh}
	demands := s.begin()
	var fits bool
	if sh.strategy == StrictPack {
		fits = s.together(demands)
	} else if fits = s.firstFit(demands); !fits && len(demands) > 1 {
		sh.tight = true
		fits = s.anyhow(demands)
	}
	if !fits {
		return p.explain(sh)
	}
	p.empty.vacate(s.seats)
	return nil
}

// Place assigns every member of the request, role by role, or none. It returns
// ErrBusy if the request has to wait, and Check's error if waiting cannot help.
func (p *Pool) Place(r Request) ([]Assignment, error) {
	if err := r.validate(); err != nil {
		return nil, err
	}
	sh := p.compile(r)
	if assignments := p.place(&search{ledger: p.live, shape: sh}); assignments != nil {
		return assignments, nil
	}
	if err := p.check(sh); err != nil {
		return nil, err
	}
	if sh.tight {
		if assignments := p.place(&search{ledger: p.live, shape: sh}); assignments != nil {
			return assignments, nil
		}
	}
	return nil, ErrBusy
}

func (p *Pool) place(s *search) []Assignment {
	if !s.run() {
		return nil
	}
	assignments := make([]Assignment, len(s.seats))
	for i, taken := range s.seats {
		assignments[i] = Assignment{
			Node: &p.nodes[taken.node], Devices: slices.Clone(taken.devices),
			pool: p, seat: s.seats[i : i+1],
		}
	}
	return assignments
}

// Release frees the assignments' resources. It ignores one that was released
// already or is not from this pool.
func (p *Pool) Release(assignments ...Assignment) {
	for _, a := range assignments {
		if a.pool == p {
			p.live.vacate(a.seat)
			p.freed.add(a.seat[0].node)
		}
	}
}

// Cordon keeps new work off a node that is draining or lost. What the node
// holds stays until it is released. It reports whether there is such a node.
func (p *Pool) Cordon(node string) bool { return p.setCordoned(node, true) }

// Uncordon lets a node take work again. It reports whether there is such a node.
func (p *Pool) Uncordon(node string) bool { return p.setCordoned(node, false) }

func (p *Pool) setCordoned(name string, cordoned bool) bool {
	node, ok := p.byName[name]
	if ok {
		p.live.stocks[node].cordoned = cordoned
		p.live.reindex(node)
		p.freed.add(node)
	}
	return ok
}
