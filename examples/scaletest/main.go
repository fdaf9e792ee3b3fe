// Scaletest times how long a cluster takes to bring up many small groups.
//
//	go run ./examples/scaletest -groups 5000 -preload -junit scale.xml        # simulated
//	go run -tags kube ./examples/scaletest -groups 1000 -backend kube -dir /shared/scale
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
)

func main() {
	clustertest.ServeIfWorker()
	cli.Main(program)
}

var program = cli.Program{
	Name:  "scaletest",
	Usage: "-groups N [-nodes N] [-backend fake|kube|slurm] [-preload] [-junit FILE] [-json]",
	About: "Brings up groups of a head and three workers, each group a job of its own, and runs them to completion.\n" +
		"On the fake all are up at once, and the delays are simulated. On an engine each ends as soon as it is ready.",
	Run: run,
}

const most = 100_000 // groups or nodes

func run(ctx context.Context, env *cli.Env) error {
	var opts clustertest.ScaleOptions
	var model model
	groups := env.Flags.Int("groups", 1000, "bring up `N` groups")
	env.Flags.Float64Var(&opts.Rate, "rate", 0, "submit `N` groups a second (default 500 on the fake, and 50 on an engine)")
	env.Flags.DurationVar(&opts.Timeout, "deadline", 0, "fail the groups that are not up after `D` (default 30m on an engine, and less on the fake)")
	env.Flags.Float64Var(&opts.Resources.CPU, "cpu", 0.25, "ask for `N` CPUs for each member")
	env.Flags.BoolVar(&opts.Preload, "preload", false, "have the nodes pull the image first")
	until := env.Flags.String("until", "", "a group is up when it is `ready`, or when it is placed, which times binding only (default placed on kube)")
	env.Flags.StringVar(&opts.Dir, "dir", "", "keep the groups' files in `DIR` while they run (default a new one under -shared)")
	env.Flags.IntVar(&model.nodes, "nodes", 0, "give the fake `N` nodes of 4 CPUs (default enough for all groups)")
	env.Flags.DurationVar(&model.pull, "pull", 2*time.Second, "a node of the fake takes about `D` to pull the image")
	env.Flags.DurationVar(&model.start, "start", 100*time.Millisecond, "a process on the fake takes about `D` to start")
	junitFile := env.Flags.String("junit", "", "write a test case for each group to `FILE`")
	choice := backend.Flags(env.Flags, "fake")
	choice.SharedFlag()
	env.JSONFlag()
	if err := cmp.Or(env.Parse(), choice.CheckFlags()); err != nil {
		return err
	}
	switch {
	case *groups < 1 || *groups > most || model.nodes < 0 || model.nodes > most:
		return cli.Usagef("-groups and -nodes must be from 1 to %d", most)
	case !(opts.Rate >= 0) || !(opts.Resources.CPU > 0) || opts.Resources.Validate() != nil || opts.Timeout < 0 || model.pull < 0 || model.start < 0:
		return cli.Usagef("-cpu must be positive, and -rate, -deadline, -pull and -start not negative")
	case *until != "" && *until != "ready" && *until != "placed":
		return cli.Usagef("-until is %q: want ready or placed", *until)
	case opts.Resources.CPU > nodeCPUs && choice.Name == "fake":
		return cli.Usagef("-cpu is more than the %d of a node of the fake", nodeCPUs)
	case model.nodes > 0 && choice.Name != "fake":
		return cli.Usagef("-nodes is for the fake: %s has its own", choice.Name)
	}
	opts.BindingOnly = *until == "placed" || *until == "" && choice.Name == "kube"
	opts.Progress = func(p clustertest.ScaleProgress) { env.Progress("%v", p) }

	var report *clustertest.ScaleReport
	var err error
	if choice.Name == "fake" {
		report, err = model.simulate(ctx, *groups, opts)
	} else {
		report, err = measure(ctx, choice, *groups, opts)
	}
	if err != nil {
		return err
	}
	return errors.Join(env.Result(report, "%v", report), writeJUnit(*junitFile, report), report.Err())
}

func measure(ctx context.Context, choice *backend.Choice, groups int, opts clustertest.ScaleOptions) (*clustertest.ScaleReport, error) {
	b, err := choice.Open()
	if err != nil {
		return nil, err
	}
	if opts.Dir == "" {
		opts.Dir = choice.JobDir()
		defer os.RemoveAll(opts.Dir) //nolint:errcheck // It is scratch space.
	}
	opts.Release = !opts.BindingOnly
	report, err := clustertest.Scale(ctx, b, groups, opts)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, cli.Usagef("-preload: %s has no images", choice.Name)
	}
	return report, err
}

func writeJUnit(path string, report *clustertest.ScaleReport) error {
	if path == "" {
		return nil
	}
	var xml bytes.Buffer
	err := report.WriteJUnit(&xml)
	return cli.BadInput(cmp.Or(err, os.WriteFile(path, xml.Bytes(), 0o666)))
}
