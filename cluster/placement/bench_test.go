package placement_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/millrace/millrace/cluster/placement"
)

// mixedNodes returns nodes of six machine types in three zones, in no order.
func mixedNodes(r *rand.Rand, n int) (nodes []placement.Node, cpus float64) {
	for i := range n {
		machine := pick(r,
			res{CPU: 8, Memory: 32 * gib}, res{CPU: 16, Memory: 64 * gib}, res{CPU: 32, Memory: 64 * gib},
			res{CPU: 64, Memory: 512 * gib}, res{CPU: 48, Memory: 192 * gib, GPU: 4}, res{CPU: 96, Memory: 768 * gib, GPU: 8})
		machine.Memory -= r.Int64N(gib) // no two machines report quite the same
		nodes = append(nodes, placement.Node{
			Name: fmt.Sprint("n", i), Resources: machine, Spot: r.IntN(3) == 0,
			Labels: map[string]string{"zone": pick(r, "a", "b", "c")},
		})
		cpus += machine.CPU
	}
	return nodes, cpus
}

func mixedRequest(r *rand.Rand, strategy placement.Strategy, count int) placement.Request {
	cpu := pick(r, 0.5, 1, 1, 2, 4, 8)
	return group(strategy, role{
		Count:     count,
		Resources: res{CPU: cpu, Memory: int64(cpu * float64(gib+r.Int64N(4*gib))), GPU: pick(r, 0, 0, 0, 0, 0, 0, 0, 0, 0.15, 1)},
		Selector:  pick(r, nil, nil, nil, map[string]string{"zone": "b"}, map[string]string{placement.LabelSpot: "false"}),
	})
}

// BenchmarkPlace keeps a share of all CPUs in use, releasing work at random to
// make room for each new request. No two requests need the same memory.
func BenchmarkPlace(b *testing.B) {
	for _, c := range []struct {
		nodes, percent, members int
		strategy                placement.Strategy
	}{
		{5000, 10, 1, placement.Pack},
		{5000, 90, 1, placement.Pack},
		{5000, 90, 1, placement.Spread},
		{5000, 90, 4, placement.Pack},
		{5000, 90, 4, placement.StrictSpread},
		{50000, 90, 1, placement.Pack},
	} {
		b.Run(fmt.Sprintf("nodes=%d/full=%d%%/%v/members=%d", c.nodes, c.percent, c.strategy, c.members), func(b *testing.B) {
			type job struct {
				cpus   float64
				places []placement.Assignment
			}
			r := rand.New(rand.NewPCG(1, 2))
			nodes, cpus := mixedNodes(r, c.nodes)
			pool := newPool(b, nodes)
			var running []job
			used, target, placed, refused := 0.0, cpus*float64(c.percent)/100, 0, 0
			step := func() {
				for used > target {
					i, last := r.IntN(len(running)), len(running)-1
					pool.Release(running[i].places...)
					used -= running[i].cpus
					running[i], running = running[last], running[:last]
				}
				request := mixedRequest(r, c.strategy, c.members)
				places, err := pool.Place(request)
				if err != nil {
					refused++
					return
				}
				running = append(running, job{request.Roles[0].Resources.CPU * float64(c.members), places})
				used += running[len(running)-1].cpus
				placed += c.members
			}
			for used < target {
				if step(); refused > 100*c.nodes {
					b.Fatalf("stuck at %.0f%% full", 100*used/cpus)
				}
			}
			for range 2 * len(running) { // until free room is as scattered as it gets
				step()
			}
			placed, refused = 0, 0
			for b.Loop() {
				step()
			}
			b.ReportMetric(float64(placed)/b.Elapsed().Seconds(), "placements/s")
			b.ReportMetric(100*float64(refused)/float64(b.N), "%refused")
		})
	}
}

// BenchmarkQueue queues a million chunks of jobs with different needs, and then
// admits them all to 5,000 nodes, releasing one whenever the nodes are full.
func BenchmarkQueue(b *testing.B) {
	const chunks = 1_000_000
	for _, jobs := range []int{1, 100, 10000} {
		b.Run(fmt.Sprint("jobs=", jobs), func(b *testing.B) {
			for b.Loop() {
				r := rand.New(rand.NewPCG(1, 2))
				nodes, _ := mixedNodes(r, 5000)
				pool := newPool(b, nodes)
				queue, before := placement.NewQueue[int](pool), liveHeap()
				for range jobs {
					request := mixedRequest(r, placement.Pack, 1)
					for chunk := range chunks / jobs {
						if _, err := queue.Push(request, chunk); err != nil {
							b.Fatal(err)
						}
					}
				}
				b.ReportMetric(float64(liveHeap()-before)/chunks, "B/queued")
				var running []placement.Assignment
				for queue.Len() > 0 {
					if _, places, ok := queue.Next(); ok {
						running = append(running, places...)
						continue
					}
					i, last := r.IntN(len(running)), len(running)-1
					pool.Release(running[i])
					running[i], running = running[last], running[:last]
				}
			}
			b.ReportMetric(float64(chunks*b.N)/b.Elapsed().Seconds(), "placements/s")
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
