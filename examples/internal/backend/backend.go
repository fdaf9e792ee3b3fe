// Package backend turns an example's -backend flag, and the flags of each engine, into a [cluster.Backend].
//
//	choice := backend.Flags(env.Flags, "local")
//	if err := env.Parse(); err != nil {
//		return err
//	}
//	b, err := choice.Open()
package backend

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/examples/internal/cli"
)

// An opener returns an engine's backend once the flags are parsed. The nodes are nil unless the user declared some.
type opener func(nodes []placement.Node) (cluster.Backend, error)

// A Choice is the backend that the command line asks for.
type Choice struct {
	// Name is the value of -backend.
	Name string

	flags     *flag.FlagSet
	engines   map[string]opener
	nodesFile string
	shared    string
}

// Flags declares -backend and the flags of each engine. The default is "local", or a backend that the program makes
// itself when it finds that [Choice.Name].
func Flags(flags *flag.FlagSet, fallback string) *Choice {
	c := &Choice{flags: flags, engines: map[string]opener{"local": openLocal, "slurm": slurmFlags(flags), "kube": kubeFlags(flags)}}
	flags.StringVar(&c.Name, "backend", fallback, "run the work on `B`: "+fallback+", slurm or kube")
	return c
}

// NodesFlag declares -nodes.
func (c *Choice) NodesFlag() {
	c.flags.StringVar(&c.nodesFile, "nodes", "", "read node groups from `FILE`.yaml; a group with 0 CPUs gets no CPU work")
}

// SharedFlag declares -shared, for a program that calls [Choice.JobDir].
func (c *Choice) SharedFlag() {
	c.flags.StringVar(&c.shared, "shared", ".", "on slurm and kube, keep the job's files under `DIR`, which the nodes share")
}

// Open returns the backend. Return its error as it is.
func (c *Choice) Open() (cluster.Backend, error) {
	open, ok := c.engines[c.Name]
	if !ok {
		return nil, cli.Usagef("-backend is %q: want %s, slurm or kube", c.Name, c.flags.Lookup("backend").DefValue)
	}
	if err := c.CheckFlags(); err != nil {
		return nil, err
	}
	if c.nodesFile == "" {
		return open(nil)
	}
	nodes, err := placement.LoadNodes(c.nodesFile)
	if err != nil {
		return nil, cli.BadInput(err)
	}
	return open(nodes)
}

// CheckFlags keeps a forgotten -backend from running a cluster's work on its login node.
// [Choice.Open] calls it, and so must a program that makes a backend itself.
func (c *Choice) CheckFlags() (err error) {
	c.flags.Visit(func(f *flag.Flag) {
		if engine, _, _ := strings.Cut(f.Name, "-"); c.engines[engine] != nil && engine != c.Name {
			err = cli.Usagef("-%s needs -backend %s", f.Name, engine)
		}
	})
	return err
}

// JobDir returns a [cluster.Options.Dir] for a job that need not outlive the program: an unused path under -shared,
// or "" on the local backend. Pass it to os.RemoveAll once the job is closed.
func (c *Choice) JobDir() string {
	if c.Name == "local" {
		return ""
	}
	return filepath.Join(c.shared, c.flags.Name()+"-"+strings.ToLower(rand.Text()[:10]))
}

// Refusal marks an error from submitting a job as bad input if the command line is to
// blame: for a request that can never fit, or a directory that cannot be used.
func Refusal(err error) error {
	_, unfit := errors.AsType[*placement.UnfitError](err)
	_, unusable := errors.AsType[*fs.PathError](err)
	if unfit || unusable || errors.Is(err, cluster.ErrOtherJob) || errors.Is(err, cluster.ErrHasDriver) {
		return cli.BadInput(err)
	}
	return err
}

// Machine returns what this machine, or the container, has.
func Machine(ctx context.Context) (placement.Resources, error) {
	nodes, err := local.New(local.Options{}).Nodes(ctx)
	if err != nil {
		return placement.Resources{}, err
	}
	return nodes[0].Resources, nil
}

func openLocal(nodes []placement.Node) (cluster.Backend, error) {
	return local.New(local.Options{Nodes: nodes}), nil
}
