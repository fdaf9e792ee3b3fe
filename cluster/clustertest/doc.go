// Package clustertest has a cluster in memory, with faults, and the suite that every backend passes.
//
//	synctest.Test(t, func(t *testing.T) {
//		backend := clustertest.New(clustertest.Options{Script: []clustertest.Fault{
//			{At: 20 * time.Hour, Kind: clustertest.Preempt, Rank: 3},
//		}})
//		defer backend.Close()
//		job, err := cluster.Submit(t.Context(), backend, task, inputs, cluster.Options{})
//		...
//	})
//
// A simulated process is a goroutine that runs the same worker code as a real one, on a job directory in memory. It
// needs no disk and no [cluster.ServeIfWorker], and under testing/synctest its hours pass in moments. A goroutine
// cannot be killed, so a process that is killed has its context ended and all its writes refused.
package clustertest
