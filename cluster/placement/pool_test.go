package placement_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/placement"
)

const gib = 1 << 30

type (
	res  = placement.Resources
	role = placement.Role
)

func nodesOf(group string, n int, r res) []placement.Node {
	nodes := make([]placement.Node, n)
	for i := range nodes {
		nodes[i] = placement.Node{Name: fmt.Sprint(group, i), Group: group, Resources: r, MemoryThreshold: 1}
	}
	return nodes
}

func newPool(tb testing.TB, groups ...[]placement.Node) *placement.Pool {
	tb.Helper()
	pool, err := placement.NewPool(slices.Concat(groups...))
	if err != nil {
		tb.Fatal(err)
	}
	return pool
}

func group(s placement.Strategy, roles ...role) placement.Request {
	return placement.Request{Strategy: s, Roles: roles}
}

func place(t *testing.T, pool *placement.Pool, r placement.Request) []placement.Assignment {
	t.Helper()
	assignments, err := pool.Place(r)
	if err != nil {
		t.Fatal(err)
	}
	return assignments
}

// fill places the request until there is no room.
func fill(t *testing.T, pool *placement.Pool, r placement.Request) (all []placement.Assignment) {
	t.Helper()
	for {
		assignments, err := pool.Place(r)
		if errors.Is(err, placement.ErrBusy) {
			return all
		}
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, assignments...)
	}
}

func where(assignments []placement.Assignment) string {
	var names []string
	for _, a := range assignments {
		names = append(names, a.Node.Name)
	}
	return strings.Join(names, " ")
}

func TestNodesWithoutCPUsGetOnlyGPUWork(t *testing.T) {
	nodes, err := placement.LoadNodes("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		need  res
		group string
		count int
	}{
		{res{}, "cpu", 60},
		{res{Memory: 1}, "cpu", 60},
		{res{CPU: 0.5}, "cpu", 124},
		{res{CPU: 1e-9, Disk: 1e12}, "cpu", 4},
		{res{Custom: map[string]float64{"licence": 0.5}}, "cpu", 16},
		{res{GPU: 1}, "gpu", 16},
	} {
		all := fill(t, newPool(t, nodes), placement.One(c.need))
		if len(all) != c.count || slices.ContainsFunc(all, func(a placement.Assignment) bool { return a.Node.Group != c.group }) {
			t.Errorf("%v: got %s, want %d on group %s", c.need, where(all), c.count, c.group)
		}
	}
}

func TestGPUSharesArePerDevice(t *testing.T) {
	for _, c := range []struct {
		share       float64
		nodes, want int
	}{{0.15, 1, 48}, {0.18, 2, 80}, {1.0 / 3, 1, 24}, {0.1, 1, 80}, {0.6, 1, 8}, {3, 2, 4}} {
		pool := newPool(t, nodesOf("g", c.nodes, res{GPU: 8}))
		for range 2 { // releasing gives back exactly what was taken
			all := fill(t, pool, placement.One(res{GPU: c.share}))
			if len(all) != c.want {
				t.Errorf("%v GPU each on %d nodes: %d fit, want %d", c.share, c.nodes, len(all), c.want)
			}
			pool.Release(all...)
		}
	}
}

func TestVisibleDevices(t *testing.T) {
	nodes := nodesOf("g", 1, res{CPU: 1, GPU: 4})
	nodes[0].Devices = []string{"4", "5", "GPU-6", "7"}
	pool := newPool(t, nodes)
	for _, c := range []struct {
		need res
		want string
	}{{res{GPU: 0.5}, "4"}, {res{GPU: 2}, "5,GPU-6"}, {res{GPU: 0.5}, "4"}, {res{GPU: 0.5}, "7"}, {res{}, ""}} {
		if got := place(t, pool, placement.One(c.need))[0].VisibleDevices(); got != c.want {
			t.Errorf("%v: got devices %q, want %q", c.need, got, c.want)
		}
	}
}

func TestWorkStaysUnderTheMemoryThreshold(t *testing.T) {
	for threshold, want := range map[float64]int{0: 95, 0.75: 75, 0.29: 29, 1: 100} {
		nodes := nodesOf("n", 1, res{CPU: 1000, Memory: 100 * gib})
		nodes[0].MemoryThreshold = threshold
		if got := len(fill(t, newPool(t, nodes), placement.One(res{Memory: gib}))); got != want {
			t.Errorf("threshold %v: %d GiB placed, want %d", threshold, got, want)
		}
	}
}

func TestStrategies(t *testing.T) {
	for _, c := range []struct {
		strategy placement.Strategy
		count    int
		want     string
	}{
		{placement.Pack, 1, "n0"},
		{placement.Pack, 3, "n1 n1 n1"},
		{placement.Pack, 5, "n0 n0 n1 n1 n1"},
		{placement.Spread, 5, "n0 n1 n2 n0 n1"},
		{placement.StrictPack, 4, "n1 n1 n1 n1"},
		{placement.StrictSpread, 3, "n0 n1 n2"},
	} {
		pool := newPool(t, nodesOf("n", 3, res{CPU: 4}))
		place(t, pool, placement.One(res{CPU: 2}))
		if got := where(place(t, pool, group(c.strategy, role{Count: c.count}))); got != c.want {
			t.Errorf("%v of %d: got %s, want %s", c.strategy, c.count, got, c.want)
		}
	}
}

func TestSpreadGoesOnFromOneRequestToTheNext(t *testing.T) {
	pool := newPool(t, nodesOf("n", 3, res{CPU: 2}))
	if got, want := where(fill(t, pool, group(placement.Spread, role{Count: 1}))), "n0 n1 n2 n0 n1 n2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCPUWorkTakesGPUNodesLast(t *testing.T) {
	pool := newPool(t, nodesOf("gpu", 1, res{CPU: 1, GPU: 1}), nodesOf("cpu", 1, res{CPU: 1}))
	if got, want := where(fill(t, pool, placement.One(res{}))), "cpu0 gpu0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSelectors(t *testing.T) {
	nodes := nodesOf("n", 3, res{CPU: 1})
	nodes[1].Spot, nodes[2].Labels = true, map[string]string{"disk": "ssd"}
	for want, selector := range map[string]map[string]string{
		"n1":       {placement.LabelSpot: "true"},
		"n0 n2":    {placement.LabelSpot: "false"},
		"n2":       {"disk": "ssd", placement.LabelSpot: "false"},
		"n0":       {placement.LabelNode: "n0"},
		"n0 n1 n2": {placement.LabelGroup: "n"},
	} {
		if got := where(fill(t, newPool(t, nodes), group(placement.Pack, role{Count: 1, Selector: selector}))); got != want {
			t.Errorf("%v: got %s, want %s", selector, got, want)
		}
	}
}

func TestGroupsAreAllOrNothing(t *testing.T) {
	pool := newPool(t, nodesOf("n", 2, res{CPU: 4}))
	held := place(t, pool, placement.One(res{}))
	r := group(placement.Pack, role{Count: 1, Resources: res{CPU: 2}}, role{Count: 6})
	if _, err := pool.Place(r); !errors.Is(err, placement.ErrBusy) {
		t.Fatalf("got %v, want ErrBusy", err)
	}
	rest := fill(t, pool, placement.One(res{}))
	if len(rest) != 7 {
		t.Fatalf("%d CPUs are free after a refusal, want 7", len(rest))
	}
	pool.Release(append(rest, held...)...)
	place(t, pool, r)
}

func TestGroupsThatFirstFitWouldRefuse(t *testing.T) {
	for name, c := range map[string]struct {
		nodes []placement.Node
		r     placement.Request
	}{
		"a head and two workers on each node": {
			nodesOf("n", 100, res{CPU: 7}),
			group(placement.Pack, role{Count: 100, Resources: res{CPU: 3}}, role{Count: 200, Resources: res{CPU: 2}}),
		},
		"the big node is kept for the role that needs its memory": {
			slices.Concat(nodesOf("big", 1, res{CPU: 4, Memory: 64 * gib}), nodesOf("small", 1, res{CPU: 4, Memory: gib})),
			group(placement.StrictSpread, role{Count: 1, Resources: res{CPU: 4}}, role{Count: 1, Resources: res{Memory: 32 * gib}}),
		},
	} {
		if _, err := newPool(t, c.nodes).Place(c.r); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRequestsThatCanNeverFit(t *testing.T) {
	small := nodesOf("small", 2, res{CPU: 4, Memory: 8 * gib, Disk: gib})
	big := nodesOf("big", 1, res{CPU: 16, Memory: 64 * gib, GPU: 2})
	big[0].MemoryThreshold = 0.75
	pool := newPool(t, small, big)
	for _, c := range []struct {
		r                    placement.Request
		resource, node, says string
	}{
		{placement.One(res{CPU: 17}), "CPU", "big0", "it needs 17 CPU, and the best node, big0, has 16"},
		{placement.One(res{Memory: 50 * gib}), "memory", "big0", "has 48 GiB below its threshold (of 64 GiB)"},
		{placement.One(res{Disk: gib + 1}), "disk", "small0", "needs 1073741825 bytes of disk"},
		{placement.One(res{GPU: 4}), "GPU", "big0", "needs 4 GPU"},
		{placement.One(res{CPU: 20, Custom: map[string]float64{"tpu": 1}}), "tpu", "small0", "needs 1 tpu"},
		{group(placement.Pack, role{Name: "w", Count: 1, Selector: map[string]string{"a": "b"}}), "labels", "", `role "w": can never fit: no node has the labels a=b`},
		{group(placement.Pack, role{Count: 25}), "CPU", "big0", "room for 24; the best node, big0, holds 16"},
		{group(placement.Pack, role{Count: 3, Resources: res{GPU: 0.6}}), "GPU", "big0", "room for 2"},
		{group(placement.StrictSpread, role{Count: 4}), "nodes", "big0", "4 members need a node each, and 3 suit them"},
		{group(placement.StrictPack, role{Count: 17}), "CPU", "big0", "on one node, its members need 17 CPU"},
		{group(placement.Pack, role{Count: 13}, role{Count: 12}), "CPU", "big0", "they need 25 of the 24"},
	} {
		_, err := pool.Place(c.r)
		unfit, ok := errors.AsType[*placement.UnfitError](err)
		if !ok || unfit.Resource != c.resource || unfit.Node != c.node || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %#v, want %s on %q, saying %q", err, c.resource, c.node, c.says)
		}
	}
	if err := newPool(t).Check(placement.One(res{})); err == nil || !strings.Contains(err.Error(), "there are no nodes") {
		t.Errorf("an empty pool: got %v", err)
	}
}

func TestInvalidRequests(t *testing.T) {
	pool := newPool(t, nodesOf("n", 1, res{CPU: 4, GPU: 4}))
	for says, r := range map[string]placement.Request{
		"no roles":         {},
		"count is 0":       group(placement.Pack, role{}),
		"count is 9":       group(placement.Pack, role{Count: math.MaxInt}),
		"unknown strategy": group(7, role{Count: 1}),
		"CPU is NaN":       placement.One(res{CPU: math.NaN()}),
		"memory is -1":     placement.One(res{Memory: -1}),
		"GPU is 1.5":       placement.One(res{GPU: 1.5}),
		"tpu is +Inf":      placement.One(res{Custom: map[string]float64{"tpu": math.Inf(1)}}),
	} {
		_, pushErr := placement.NewQueue[int](pool).Push(r, 0)
		_, placeErr := pool.Place(r)
		for _, err := range []error{pool.Check(r), placeErr, pushErr} {
			if err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want %q", err, says)
			}
		}
	}
}

func TestInvalidNodes(t *testing.T) {
	for says, nodes := range map[string][]placement.Node{
		"no name":         {{}},
		"two nodes":       {{Name: "a"}, {Name: "a"}},
		"whole devices":   {{Name: "a", Resources: res{GPU: 0.5}}},
		"names 1 devices": {{Name: "a", Devices: []string{"0"}}},
		"threshold is 75": {{Name: "a", MemoryThreshold: 75}},
	} {
		if _, err := placement.NewPool(nodes); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestReleasingTwiceFreesOnce(t *testing.T) {
	pool, other := newPool(t, nodesOf("n", 1, res{CPU: 1})), newPool(t, nodesOf("n", 1, res{CPU: 1}))
	a := place(t, pool, placement.One(res{}))[0]
	other.Release(a)
	pool.Release(a, a, placement.Assignment{})
	for _, p := range []*placement.Pool{pool, other} {
		if got := len(fill(t, p, placement.One(res{}))); got != 1 {
			t.Errorf("%d fit, want 1", got)
		}
	}
}

func TestCordonedNodesTakeNothing(t *testing.T) {
	pool := newPool(t, nodesOf("n", 2, res{CPU: 1}))
	held := place(t, pool, placement.One(res{}))
	if !pool.Cordon("n0") || pool.Cordon("nowhere") {
		t.Error("Cordon misreports whether the node exists")
	}
	pool.Release(held...)
	if got := where(fill(t, pool, placement.One(res{}))); got != "n1" {
		t.Errorf("cordoned: got %s", got)
	}
	pool.Uncordon("n0")
	if got := where(fill(t, pool, placement.One(res{}))); got != "n0" {
		t.Errorf("uncordoned: got %s", got)
	}
}

func TestStrategyNames(t *testing.T) {
	for want := placement.Pack; want <= placement.StrictSpread; want++ {
		var got placement.Strategy
		text, _ := want.MarshalText()
		if err := got.UnmarshalText(text); err != nil || got != want {
			t.Errorf("%s came back as %v, %v", text, got, err)
		}
	}
	if err := new(placement.Strategy).UnmarshalText([]byte("stack")); err == nil {
		t.Error("an unknown name was accepted")
	}
}
