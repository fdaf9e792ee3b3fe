// Package cluster runs work on many processes, and finishes it through preemption, lack of memory and a dead driver.
//
//	var square = cluster.NewTask("square", func(ctx context.Context, n int) (int, error) { return n * n, nil })
//
//	func main() {
//		cluster.ServeIfWorker(square)
//		ctx := context.Background()
//		job, err := cluster.Submit(ctx, local.New(local.Options{}), square, []int{1, 2, 3}, cluster.Options{})
//		if err != nil {
//			log.Fatal(err)
//		}
//		defer job.Close()
//		for result, err := range job.Results(ctx) {
//			fmt.Println(result, err)
//		}
//	}
//
// A task is a named function. A job is a task and its inputs, which are cut into chunks. A worker is a copy of the
// program that takes one chunk after another; its rank names it, and passes to its replacement. An attempt is one try
// at an input. A group is roles whose members start together, find each other, and restart together. The driver is the
// program that submitted a job or group: it replaces processes that die, and another can take its place. An onlooker
// only reads.
//
// A [Backend] starts processes on nodes: package local on this machine, slurm and kube on a cluster, and clustertest
// in memory. Inputs, results, logs and heartbeats pass through the job directory, so nothing listens on a port, and on
// a cluster that directory must be on a shared file system.
package cluster
