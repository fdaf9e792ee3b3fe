// Trainsoak places trainers on a cluster, has each ingest its share of a dataset
// for many epochs, and says whether memory, disk or anything else keeps growing.
//
//	go run ./examples/trainsoak
//	go run ./examples/trainsoak -leak goroutine
//	go run ./examples/trainsoak -data ~/imagenet -format parquet -workers 4 -out soak
//	go run ./examples/trainsoak -loaders 4 -nodes examples/trainsoak/ray-ingest.yaml
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest/ingesttest"
)

func main() {
	cluster.ServeIfWorker(train, serve)
	cli.Main(program)
}

var program = cli.Program{
	Name: "trainsoak",
	Usage: "[-data PATH -format F] [-epochs N] [-workers N] [-loaders N] [-gpus N] [-nodes FILE.yaml] " +
		"[-backend local|slurm|kube] [-profile] [-leak heap|goroutine|fd|disk] [-out DIR] [-json]",
	About: "Has each trainer ingest its share of a dataset for many epochs, and judges whether anything keeps growing in\n" +
		"the trainers, their loaders or the driver. A run with -out that was interrupted goes on if it is run again.",
	Resumable: true,
	Run:       run,
}

const generatedPhotos = 1600

// A plan is what every process is told. Its paths are absolute.
type plan struct {
	Data              dataset.Spec
	Epochs            int
	Trainers, Loaders int
	Leak              string
	Profile           bool
	Out               string
}

// work returns a path in the folder that lasts until the run is finished.
func (p plan) work(names ...string) string {
	return filepath.Join(p.Out, "trainsoak-work", filepath.Join(names...))
}

func run(ctx context.Context, env *cli.Env) error {
	var p plan
	var want needs
	p.Data.Flags(env.Flags)
	env.Flags.IntVar(&p.Epochs, "epochs", 50, "read the data `N` times")
	env.Flags.IntVar(&p.Trainers, "workers", 0, "run `N` trainers (default 2, or as many as there are GPUs for)")
	env.Flags.IntVar(&p.Loaders, "loaders", 0, "decode in `N` processes of their own, which feed the trainers")
	env.Flags.Float64Var(&want.gpus, "gpus", 0, "give each trainer `N` GPUs, or a share of one (default 1 if -nodes has any)")
	env.Flags.Float64Var(&want.cpus, "cpus", 0, "give each process that decodes `N` CPUs (default as many as fit)")
	env.Flags.BoolVar(&p.Profile, "profile", false, "record every process into DIR/profiles")
	env.Flags.StringVar(&p.Leak, "leak", "", "plant a leak of a `KIND`, to see a failure: "+strings.Join(leakKinds, ", "))
	env.Flags.StringVar(&p.Out, "out", "", "write the reports to `DIR`, which a cluster's nodes must share (default a new temporary folder)")
	choice := backend.Flags(env.Flags, "local")
	choice.NodesFlag()
	env.JSONFlag()
	if err := env.Parse(); err != nil {
		return err
	}
	if err := p.check(want, choice.Name); err != nil {
		return err
	}
	engine, err := choice.Open()
	if err != nil {
		return err
	}
	nodes, err := engine.Nodes(ctx)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	want.fillIn(&p, nodes, env.Flags)
	if p.Loaders > p.Trainers {
		return cli.Usagef("%d loaders for %d trainers: some would have no trainer", p.Loaders, p.Trainers)
	}
	temporary := p.Out == ""
	if err = cli.BadInput(p.prepare(ctx, env)); err == nil {
		err = drive(ctx, env, engine, p, want.roles(p, nodes))
	}
	if temporary {
		return errors.Join(err, p.tidy())
	}
	if err != nil && ctx.Err() != nil {
		env.Notef("To go on, run the same command again.")
	}
	return err
}

// tidy removes the work from a temporary folder, and the folder too if it has no report.
func (p plan) tidy() error {
	if p.Out == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Join(p.Out, "report.json")); errors.Is(err, os.ErrNotExist) {
		return os.RemoveAll(p.Out)
	}
	return os.RemoveAll(p.work())
}

func (p plan) check(want needs, backend string) error {
	impossible := cluster.Resources{CPU: want.cpus, GPU: want.gpus}.Validate()
	switch {
	case p.Epochs < 1:
		return cli.Usagef("-epochs must be 1 or more")
	case p.Trainers < 0 || p.Loaders < 0 || !(want.gpus >= 0) || !(want.cpus >= 0):
		return cli.Usagef("-workers, -loaders, -gpus and -cpus cannot be negative")
	case impossible != nil:
		return cli.Usagef("%w", impossible)
	case p.Leak != "" && !slices.Contains(leakKinds, p.Leak):
		return cli.Usagef("-leak %q is none of %s", p.Leak, strings.Join(leakKinds, ", "))
	case p.Data.Path == "" && p.Data.Format != "" && p.Data.Format != dataset.Folder:
		return cli.Usagef("-format needs -data")
	case p.Out == "" && backend != "local":
		return cli.Usagef("-backend %s needs -out, a folder that the nodes share", backend)
	}
	return nil
}

// prepare settles the paths, and finds out now if the data cannot be read.
func (p *plan) prepare(ctx context.Context, env *cli.Env) (err error) {
	if p.Data.Path != "" {
		if err := p.checkData(ctx); err != nil {
			return err
		}
	}
	if p.Out == "" {
		p.Out, err = os.MkdirTemp("", "trainsoak-")
	}
	if err == nil {
		p.Out, err = filepath.Abs(p.Out)
	}
	if err != nil || p.Data.Path != "" {
		return err
	}

	env.Notef("No -data, so this run reads %d generated photos.", generatedPhotos)
	p.Data.Path = p.work("photos")
	if _, err := os.Stat(p.Data.Path); err != nil {
		draft := p.Data.Path + ".draft"
		if err := errors.Join(os.RemoveAll(draft), os.CopyFS(draft, ingesttest.Photos(generatedPhotos, 20, 1))); err != nil {
			return errors.Join(fmt.Errorf("writing photos: %w", err), os.RemoveAll(draft))
		}
		if err := os.Rename(draft, p.Data.Path); err != nil {
			return err
		}
	}
	return p.checkData(ctx)
}

func (p *plan) checkData(ctx context.Context) error {
	data, err := dataset.Open(ctx, p.Data)
	if err != nil {
		return err
	}
	p.Data = data.Spec
	return data.Close()
}
