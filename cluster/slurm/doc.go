// Package slurm runs a cluster's jobs and groups on Slurm.
//
//	backend := slurm.New(slurm.Options{Partition: "batch", TimeLimit: 4 * time.Hour})
//	job, err := cluster.Submit(ctx, backend, simulate, inputs, cluster.Options{Dir: "/scratch/me/sweep"})
//
// The driver needs sbatch, squeue, sinfo, scancel and scontrol on its path, and a job directory that the nodes see at
// the same path. It needs no accounting database.
//
// A launch of workers becomes one or more job arrays, and a group becomes one allocation. Each such call of sbatch is
// a submission. The ledger, in the job directory, records the submissions, so that any process can follow or stop them
// and none is made twice.
package slurm
