package local_test

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/cluster/placement"
)

var where = cluster.NewTask("where", func(ctx context.Context, _ int) (string, error) { return cluster.Self(ctx).Node, nil })

// A cluster's layout can be tried out on one machine.
func Example() {
	backend := local.New(local.Options{Nodes: []placement.Node{
		{Name: "head", Resources: cluster.Resources{CPU: 0}},
		{Name: "worker", Resources: cluster.Resources{CPU: 2}},
	}})
	job, err := cluster.Submit(context.Background(), backend, where, []int{1, 2}, cluster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	for node, err := range job.Results(context.Background()) {
		fmt.Println(node, err)
	}
	// Output:
	// worker <nil>
	// worker <nil>
}
