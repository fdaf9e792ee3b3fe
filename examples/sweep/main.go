// Sweep counts primes on a cluster: a range for each input, and a merge of the counts.
//
//	go run ./examples/sweep -below 10_000_000_000 -inputs 1000 -dir /tmp/primes   # kill it, and run it again
//	go run ./examples/sweep -backend slurm -dir /shared/primes -detach
package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/merge"
)

var count = cluster.NewTask("count", countPrimes)

func main() {
	cluster.ServeIfWorker(count)
	cli.Main(program)
}

var program = cli.Program{
	Name:  "sweep",
	Usage: "-below N -inputs N [-chunk N] [-dir DIR] [-backend B] [-detach] [-json]",
	About: "Counts the primes below N with a segmented sieve, a range for each input, and merges the counts.\n" +
		"Run again with the same directory, it resumes.",
	Resumable: true,
	Run:       run,
}

const (
	mostBelow  = 10_000_000_000_000_000
	mostInputs = 10_000_000
)

func run(ctx context.Context, env *cli.Env) error {
	opts := cluster.Options{Progress: func(p cluster.Progress) { env.Progress("%v", p) }}
	below := number(1e9)
	env.Flags.Var(&below, "below", "count the primes below `N`, such as 1000 or 1e12")
	inputs := env.Flags.Int("inputs", 1000, "cut the numbers into `N` ranges")
	env.Flags.IntVar(&opts.ChunkSize, "chunk", 0, "hand out `N` inputs at a time (default automatic)")
	env.Flags.IntVar(&opts.Workers, "workers", 0, "run at most `N` workers (default as many as fit)")
	env.Flags.Var((*size)(&opts.Resources.Memory), "memory", "ask for `SIZE` of memory for each worker, such as 256MiB")
	env.Flags.StringVar(&opts.Dir, "dir", "", "keep the job in `DIR`, and resume the one that is there")
	detach := env.Flags.Bool("detach", false, "submit and exit; run again without it for the count")
	choice := backend.Flags(env.Flags, "local")
	choice.NodesFlag()
	choice.SharedFlag()
	env.JSONFlag()
	if err := env.Parse(); err != nil {
		return err
	}
	switch {
	case below < 0 || below > mostBelow:
		return cli.Usagef("-below must be from 0 to %d", int64(mostBelow))
	case *inputs < 1 || *inputs > mostInputs:
		return cli.Usagef("-inputs must be from 1 to %d", mostInputs)
	case opts.ChunkSize < 0 || opts.Workers < 0:
		return cli.Usagef("-chunk and -workers must not be negative")
	case *detach && opts.Dir == "":
		return cli.Usagef("-detach needs -dir")
	}
	b, err := choice.Open()
	if err != nil {
		return err
	}
	if opts.Dir == "" {
		opts.Dir = choice.JobDir()
		defer os.RemoveAll(opts.Dir) //nolint:errcheck // It is scratch space.
	}

	began := time.Now()
	job, err := cluster.Submit(ctx, b, count, spans(int64(below), *inputs), opts)
	if err != nil {
		return backend.Refusal(err)
	}
	defer job.Close()
	if *detach {
		if choice.Name == "local" {
			env.Notef("Local workers end with this program, so the job waits until it is run again.")
		}
		return errors.Join(job.Detach(), env.Result(map[string]any{"job": job.ID(), "dir": job.Dir()}, "job %s is in %s\n", job.ID(), job.Dir()))
	}
	return report(ctx, env, job, began)
}

func report(ctx context.Context, env *cli.Env, job *cluster.Job[int64], began time.Time) error {
	before, err := job.Progress()
	if err != nil {
		return err
	}
	primes, err := merge.Reduce(ctx, job, func(a, b int64) (int64, error) { return a + b, nil }, merge.Options{})
	if err != nil {
		return err
	}
	rate := float64(job.Len()-before.Done) / time.Since(began).Seconds()
	if err := job.Wait(ctx); err != nil {
		return err
	}
	p, err := job.Progress()
	if err != nil {
		return err
	}
	return errors.Join(job.Close(), env.Result(map[string]any{
		"primes": primes, "inputs_per_second": rate, "inputs_resumed": before.Done, "attempts": p.Attempts,
		"failures": p.Failures, "out_of_memory": p.OutOfMemory, "preemptions": p.Preemptions,
		"timings": cluster.TimingsOf(job.Processes()),
	}, "%d primes\n%v (%d before this run); %d attempts of workers; %.0f inputs/s\n", primes, p, before.Done, p.Attempts, rate))
}
