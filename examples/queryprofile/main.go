// Command queryprofile runs three small queries on a group of workers, records
// every worker during each, and prints where the time went.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
)

func main() {
	cluster.ServeIfWorker(task)
	cli.Main(program)
}

var program = cli.Program{
	Name:  "queryprofile",
	Usage: "[-workers N] [-backend B] [-suite] [-recorder R] [-json] -out DIR [-- COMMAND...]",
	About: `Runs three small queries (scan, join and sort) on every worker, records each as
DIR/QUERY/worker-N.KIND, and prints the top functions. With a command, that is the
worker: it is launched once under perf or nsys, and reads each query's name as a
line of its standard input, which it may ignore.`,
	Run: run,
}

func run(ctx context.Context, env *cli.Env) error {
	var p plan
	workers := env.Flags.Int("workers", 3, "run `N` workers")
	cpus := env.Flags.Float64("cpus", 0, "ask for `N` CPUs a worker (default 1, or a share of this machine)")
	env.Flags.StringVar(&p.Out, "out", "", "write the profiles under `DIR`, which the nodes must share")
	env.Flags.BoolVar(&p.Suite, "suite", false, "take one capture over all three queries")
	env.Flags.StringVar(&p.Recorder, "recorder", "", "record with `R`: "+recorderNames+" (default cpu, or perf with a command)")
	env.Flags.DurationVar(&p.For, "for", time.Second, "give a command `D` for each query")
	choice := backend.Flags(env.Flags, "local")
	env.JSONFlag()
	var err error
	if p.Command, err = env.ParseArgs(); err != nil {
		return err
	}
	if *workers < 1 || (cluster.Resources{CPU: *cpus}).Validate() != nil {
		return cli.Usagef("-workers must be at least 1, and -cpus cannot be negative")
	}
	if err := p.check(); err != nil {
		return err
	}
	b, err := choice.Open()
	if err != nil {
		return err
	}
	if choice.Name == "local" {
		if err := p.findPrograms(); err != nil {
			return cli.BadInput(err)
		}
		if *cpus == 0 {
			machine, err := backend.Machine(ctx)
			if err != nil {
				return err
			}
			*cpus = min(1, 0.9*machine.CPU/float64(*workers))
		}
	}

	role := cluster.Role{Name: "worker", Count: *workers, Resources: cluster.Resources{CPU: *cpus}}
	results, err := launch(ctx, env, b, role, p)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, r := range results {
		fmt.Fprintln(&text, r)
	}
	return env.Result(map[string]any{"captures": results}, "%s", text.String())
}

// launch runs the group to its end. If that fails, the job's directory stays, for its logs.
func launch(ctx context.Context, env *cli.Env, b cluster.Backend, role cluster.Role, p plan) (_ []result, err error) {
	var jobDir string
	if p.Out, err = filepath.Abs(p.Out); err == nil {
		err = os.MkdirAll(p.Out, 0o700)
	}
	if err == nil {
		jobDir, err = os.MkdirTemp(p.Out, ".job-")
	}
	if err != nil {
		return nil, cli.BadInput(err)
	}
	role.Run = task.With(p)
	opts := cluster.Options{
		Dir: jobDir, Retry: cluster.Retry{Failures: cluster.Never},
		Progress: func(p cluster.Progress) { env.Progress("%v", p) },
	}
	if len(p.Command) == 0 {
		// Where workers share a CPU, many samples would otherwise fall in runtime.asyncPreempt.
		opts.Env = []string{"GODEBUG=asyncpreemptoff=1"}
	}
	group, err := cluster.SubmitGroup(ctx, b, []cluster.Role{role}, opts)
	if err != nil {
		return nil, errors.Join(backend.Refusal(err), os.RemoveAll(jobDir))
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = errors.Join(fmt.Errorf("%w\nthe workers' logs are in %s", err, jobDir), group.Close())
		} else {
			err = errors.Join(err, group.Remove(context.WithoutCancel(ctx)))
		}
	}()
	if err := group.Wait(ctx); err != nil {
		return nil, err
	}
	results, err := cluster.Members[[]result](group, role.Name)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// A plan is what every worker is told.
type plan struct {
	Out      string
	Suite    bool
	Recorder string
	Command  []string
	For      time.Duration
}

func (p *plan) check() error {
	switch {
	case p.Recorder != "":
	case len(p.Command) > 0:
		p.Recorder = "perf"
	default:
		p.Recorder = "cpu"
	}
	switch {
	case p.Out == "":
		return cli.Usagef("-out is required")
	case !p.usesTool() && goRecorders[p.Recorder] == nil:
		return cli.Usagef("-recorder is %q: want %s", p.Recorder, recorderNames)
	case len(p.Command) > 0 && !p.usesTool():
		return cli.Usagef("only perf and nsys can record a command")
	case len(p.Command) == 0 && p.Recorder == "nsys":
		return cli.Usagef("nsys needs a command to launch")
	case p.For <= 0:
		return cli.Usagef("-for must be positive")
	}
	return nil
}

func (p *plan) usesTool() bool { return p.Recorder == "perf" || p.Recorder == "nsys" }

func (p *plan) findPrograms() (err error) {
	if p.usesTool() {
		_, err = exec.LookPath(p.Recorder)
	}
	if err == nil && len(p.Command) > 0 {
		_, err = exec.LookPath(p.Command[0])
	}
	return err
}
