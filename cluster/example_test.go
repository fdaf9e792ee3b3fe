package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/local"
)

var square = cluster.NewTask("square", func(_ context.Context, n int) (int, error) { return n * n, nil })

func Example() {
	cluster.ServeIfWorker(square) // first in main or TestMain

	ctx := context.Background()
	job, err := cluster.Submit(ctx, local.New(local.Options{}), square, []int{1, 2, 3}, cluster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	for result, err := range job.Results(ctx) {
		fmt.Println(result, err)
	}
	// Output:
	// 1 <nil>
	// 4 <nil>
	// 9 <nil>
}

func ExampleOnError() {
	ctx, backend := context.Background(), clustertest.New(clustertest.Options{})
	invert := cluster.NewTask("invert", func(_ context.Context, x float64) (float64, error) {
		if x == 0 {
			return 0, cluster.Permanent(errors.New("zero has no inverse"))
		}
		return 1 / x, nil
	})
	job, err := cluster.Submit(ctx, backend, invert, []float64{2, 0, 4}, cluster.Options{OnError: cluster.Keep})
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	for result, err := range job.Results(ctx) {
		fmt.Println(result, err)
	}
	// Output:
	// 0.5 <nil>
	// 0 cluster: input 1: failed (attempt 1): zero has no inverse
	// 0.25 <nil>
}

var shell = cluster.NewTask("shell", cluster.Exec)

func ExampleExec() {
	ctx, backend := context.Background(), local.New(local.Options{})
	job, err := cluster.Submit(ctx, backend, shell, []cluster.Command{
		{Args: []string{"sh", "-c", "echo input $MILLRACE_INPUT, attempt $MILLRACE_ATTEMPT"}},
		{Args: []string{"sort"}, Stdin: []byte("race\nmill\n")},
	}, cluster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	for stdout, err := range job.Results(ctx) {
		fmt.Printf("%q %v\n", stdout, err)
	}
	// Output:
	// "input 0, attempt 1\n" <nil>
	// "mill\nrace\n" <nil>
}

var serve = cluster.NewTask("serve", func(ctx context.Context, port int) (struct{}, error) {
	w := cluster.Self(ctx)
	if err := w.Ready(fmt.Sprint(w.Host, ":", port+w.Rank)); err != nil {
		return struct{}{}, err
	}
	<-ctx.Done() // once the trainers have returned
	return struct{}{}, nil
})

var train = cluster.NewTask("train", func(ctx context.Context, model string) (string, error) {
	w := cluster.Self(ctx)
	loaders, err := w.Peers(ctx, "loader") // waits until they are ready
	if err != nil {
		return "", err
	}
	return fmt.Sprint(model, " from ", loaders[w.Rank%len(loaders)].Address), w.Barrier(ctx)
})

func ExampleSubmitGroup() {
	ctx, backend := context.Background(), clustertest.New(clustertest.Options{})
	group, err := cluster.SubmitGroup(ctx, backend, []cluster.Role{
		{Name: "loader", Count: 2, Resources: cluster.Resources{CPU: 4}, Server: true, Run: serve.With(7000)},
		{Name: "trainer", Count: 3, Run: train.With("resnet")},
	}, cluster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()
	fmt.Println(group.Wait(ctx))
	fmt.Println(cluster.Members[string](group, "trainer"))
	// Output:
	// <nil>
	// [resnet from 127.0.0.1:7000 resnet from 127.0.0.1:7001 resnet from 127.0.0.1:7000] <nil>
}

func ExampleOpenJob() {
	ctx := context.Background()
	job, err := cluster.OpenJob[int](nil, "testdata/job-v1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.Progress())
	for result, err := range job.Partial(ctx) {
		fmt.Println(result.Index, result.Value, err)
	}
	// Output:
	// 2 of 3 done, 1 given up, 1 failed <nil>
	// 0 0 <nil>
	// 1 0 cluster: input 1: failed (attempt 1): planted
	// 2 4 <nil>
}
