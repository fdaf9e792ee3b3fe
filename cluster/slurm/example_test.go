package slurm_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/cluster/slurm"
)

var square = cluster.NewTask("square", func(_ context.Context, n int) (int, error) { return n * n, nil })

func Example() {
	cluster.ServeIfWorker(square)

	ctx := context.Background()
	backend := slurm.New(slurm.Options{Partition: "batch", TimeLimit: time.Hour})
	job, err := cluster.Submit(ctx, backend, square, []int{1, 2, 3}, cluster.Options{
		Dir:       "/scratch/me/squares",
		Resources: cluster.Resources{CPU: 1, Memory: 1 << 30},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	for result, err := range job.Results(ctx) {
		fmt.Println(result, err)
	}
}

func ExampleOptions() {
	backend := slurm.New(slurm.Options{
		Args:   []string{"--qos=low", "--licenses=matlab"},
		Prefix: []string{"apptainer", "exec", "--nv", "--bind", "/scratch", "/scratch/me/cuda.sif"},
		Nodes:  []placement.Node{{Name: "head01"}}, // it declares no CPUs, so it gets no work
	})
	fmt.Println(backend.Nodes(context.Background()))
}

// What could never work is refused before Slurm is asked.
func ExampleBackend_Start() {
	backend := slurm.New(slurm.Options{Args: []string{"--partition=gpu"}})
	fmt.Println(backend.Start(context.Background(), cluster.Launch{
		Job: cluster.JobRef{ID: "example", Dir: os.TempDir()}, Number: 1,
		Request: placement.One(cluster.Resources{GPU: 1}), Command: []string{"nvidia-smi"},
	}))
	// Output: slurm: launch 1: Options.Args has --partition, which the backend decides: use Options.Partition
}
