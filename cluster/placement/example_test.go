package placement_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/millrace/millrace/cluster/placement"
)

func Example() {
	nodes, err := placement.ReadNodes(strings.NewReader(`
groups:
  - {name: head, cpu: 0, memory: 32GiB, memory_threshold: 75%}
  - {name: gpu, count: 2, cpu: 0, gpu: 2, memory: 192GiB}
  - {name: cpu, count: 2, cpu: 16, memory: 64GiB, spot: true}
`))
	if err != nil {
		log.Fatal(err)
	}
	pool, err := placement.NewPool(nodes)
	if err != nil {
		log.Fatal(err)
	}

	assignments, err := pool.Place(placement.Request{Roles: []placement.Role{
		{Name: "trainer", Count: 3, Resources: placement.Resources{GPU: 1}},
		{Name: "loader", Count: 1, Resources: placement.Resources{CPU: 16}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	for _, a := range assignments {
		fmt.Printf("%s CUDA_VISIBLE_DEVICES=%s\n", a.Node.Name, a.VisibleDevices())
	}
	pool.Release(assignments...)

	fmt.Println(pool.Check(placement.One(placement.Resources{CPU: 32})))
	// Output:
	// gpu-0 CUDA_VISIBLE_DEVICES=0
	// gpu-0 CUDA_VISIBLE_DEVICES=1
	// gpu-1 CUDA_VISIBLE_DEVICES=0
	// cpu-0 CUDA_VISIBLE_DEVICES=
	// placement: can never fit: it needs 32 CPU, and the best node, cpu-0, has 16
}

func ExampleQueue() {
	pool, err := placement.NewPool([]placement.Node{{Name: "box", Resources: placement.Resources{CPU: 4}}})
	if err != nil {
		log.Fatal(err)
	}
	queue := placement.NewQueue[string](pool)
	for i, cpus := range []float64{1, 4, 1} {
		need := placement.Resources{CPU: cpus}
		if _, err := queue.Push(placement.One(need), fmt.Sprintf("job %d (%v)", i, need)); err != nil {
			log.Fatal(err)
		}
	}

	for queue.Len() > 0 {
		var running []placement.Assignment
		for name, assignments, ok := queue.Next(); ok; name, assignments, ok = queue.Next() {
			fmt.Println("start", name)
			running = append(running, assignments...)
		}
		fmt.Println("done")
		pool.Release(running...)
	}
	// Output:
	// start job 0 (1 CPU)
	// done
	// start job 1 (4 CPU)
	// done
	// start job 2 (1 CPU)
	// done
}
