package placement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace/millrace/cluster/placement"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomNodes(r *rand.Rand, n int) []placement.Node {
	nodes := make([]placement.Node, n)
	for i := range nodes {
		nodes[i] = placement.Node{
			Name: fmt.Sprint("n", i), Spot: r.IntN(2) == 0, MemoryThreshold: 1,
			Resources: res{
				CPU: float64(r.IntN(9)), Memory: r.Int64N(9), GPU: pick(r, 0.0, 0, 1, 2),
				Custom: map[string]float64{"x": float64(r.IntN(3))},
			},
		}
	}
	return nodes
}

func randomRequest(r *rand.Rand, gpus ...float64) placement.Request {
	request := placement.Request{Strategy: placement.Strategy(r.IntN(4)), Priority: r.IntN(2)}
	for range 1 + r.IntN(3) {
		request.Roles = append(request.Roles, role{
			Count:     1 + r.IntN(2),
			Resources: res{CPU: float64(1 + r.IntN(3)), Memory: r.Int64N(4), GPU: pick(r, gpus...), Custom: map[string]float64{"x": pick(r, 0.0, 0, 0, 1)}},
			Selector:  pick(r, nil, nil, nil, map[string]string{placement.LabelSpot: "true"}),
		})
	}
	return request
}

// An audit keeps its own account of what is in use, in the plainest way.
type audit map[string]float64

// book adds (sign 1) or removes (sign -1) a member, and reports whether its
// node is then within its means. Without devices, GPUs count as one amount.
func (a audit) book(n *placement.Node, member role, devices []int, sign float64) bool {
	ok := n.Matches(member.Selector)
	add := func(what any, amount, limit float64) {
		key := fmt.Sprint(n.Name, "/", what)
		a[key] += sign * amount
		ok = ok && a[key] <= limit
	}
	need, have := member.Resources, n.Resources
	add("cpu", need.CPU, have.CPU)
	add("memory", float64(need.Memory), float64(have.Memory))
	add("x", need.Custom["x"], have.Custom["x"])
	add("gpu", need.GPU, have.GPU)
	for _, device := range devices {
		add(device, need.GPU/float64(len(devices)), 1)
	}
	return ok
}

func members(r placement.Request) (all []role) {
	for _, role := range r.Roles {
		all = append(all, slices.Repeat([]placement.Role{role}, role.Count)...)
	}
	return all
}

// obeys reports whether a strategy lets one more member join a node.
func obeys(s placement.Strategy, earlier []string, node string) bool {
	return (s != placement.StrictPack || len(earlier) == 0 || earlier[0] == node) &&
		(s != placement.StrictSpread || !slices.Contains(earlier, node))
}

// churn runs requests through a queue until all have run, and returns where.
func churn(t *testing.T, seed uint64) (trace []string) {
	t.Helper()
	type job struct {
		request placement.Request
		places  []placement.Assignment
	}
	r := rand.New(rand.NewPCG(seed, 0))
	all := randomNodes(r, 1+r.IntN(12))
	pool, cordoned := newPool(t, all), ""
	queue, used := placement.NewQueue[placement.Request](pool), audit{}
	var running []job
	for step := 0; step <= 60 || len(running) > 0; step++ {
		if step%5 == 0 {
			pool.Uncordon(cordoned)
			if cordoned = ""; step < 60 {
				cordoned = pick(r, all...).Name
				pool.Cordon(cordoned)
			}
		}
		if step < 60 && r.IntN(3) > 0 {
			request := randomRequest(r, 0, 0, 0, 0.25, 0.75, 1)
			_, _ = queue.Push(request, request) // some can never fit
		} else if len(running) > 0 {
			i := r.IntN(len(running))
			for m, member := range members(running[i].request) {
				used.book(running[i].places[m].Node, member, running[i].places[m].Devices, -1)
			}
			pool.Release(running[i].places...)
			running = slices.Delete(running, i, i+1)
		}
		for request, places, ok := queue.Next(); ok; request, places, ok = queue.Next() {
			var nodes []string
			for m, member := range members(request) {
				if a := places[m]; a.Node.Name == cordoned || !used.book(a.Node, member, a.Devices, 1) || !obeys(request.Strategy, nodes, a.Node.Name) {
					t.Fatalf("seed %d: %+v may not go on %s", seed, request, where(places))
				}
				nodes = append(nodes, places[m].Node.Name)
			}
			running, trace = append(running, job{request, places}), append(trace, where(places))
		}
	}
	if queue.Len() > 0 {
		t.Fatalf("seed %d: %d requests wait on idle nodes", seed, queue.Len())
	}
	return trace
}

func TestEveryAcceptedRequestRunsAndNoNodeIsOverfilled(t *testing.T) {
	placed := 0
	for seed := range uint64(200) {
		trace := churn(t, seed)
		if !slices.Equal(trace, churn(t, seed)) {
			t.Fatalf("seed %d: a second run placed differently", seed)
		}
		placed += len(trace)
	}
	if placed < 1000 {
		t.Errorf("only %d requests were placed", placed)
	}
}

func TestCheckAgreesWithTryingEveryAssignment(t *testing.T) {
	fitted := 0
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 1))
		nodes, request := randomNodes(r, 2+r.IntN(4)), randomRequest(r, 0, 0, 0, 0, 1)
		used := audit{}
		var fits func(rest []role, earlier []string) bool
		fits = func(rest []role, earlier []string) bool {
			for i := 0; len(rest) > 0 && i < len(nodes); i++ {
				n := &nodes[i]
				if used.book(n, rest[0], nil, 1) && obeys(request.Strategy, earlier, n.Name) && fits(rest[1:], append(earlier, n.Name)) {
					return true
				}
				used.book(n, rest[0], nil, -1)
			}
			return len(rest) == 0
		}
		want := fits(members(request), nil)
		if err := newPool(t, nodes).Check(request); (err == nil) != want {
			t.Errorf("seed %d: Check returned %v, but fitting is %v", seed, err, want)
		}
		if want {
			fitted++
		}
	}
	if fitted < 300 {
		t.Errorf("only %d requests fitted", fitted)
	}
}
