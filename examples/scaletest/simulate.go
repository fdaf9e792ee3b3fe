package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
)

const (
	nodeCPUs    = 4
	groupMemory = 384 << 10 // what the simulation takes, and half as much again for the collector's worst moment
)

// A model is the cluster that the fake stands for.
type model struct {
	nodes       int
	pull, start time.Duration
}

// simulate runs the test on the fake, by a clock that jumps ahead whenever all goroutines wait.
func (m model) simulate(ctx context.Context, groups int, opts clustertest.ScaleOptions) (report *clustertest.ScaleReport, err error) {
	if machine, err := backend.Machine(ctx); err == nil {
		if err := checkMemory(groups, machine.Memory); err != nil {
			return nil, err
		}
	}
	if m.nodes == 0 {
		perNode := max(math.Floor(nodeCPUs/opts.Resources.CPU), 1)
		m.nodes = int(math.Ceil(float64(4*groups) / perNode))
	}
	nodes := make([]placement.Node, m.nodes)
	for i := range nodes {
		nodes[i] = placement.Node{Name: fmt.Sprint("node-", i), Resources: placement.Resources{CPU: nodeCPUs, Memory: 16 << 30}}
	}
	// Package synctest has that clock. It wants a T only to report failures to, and none are reported that way.
	synctest.Test(new(testing.T), func(*testing.T) {
		// To wait for a context from outside would stop the clock, so this one is looked at now and then.
		inside, cancel := context.WithCancel(context.Background())
		defer cancel()
		go func() {
			defer cancel()
			for tick := time.Tick(time.Second); ctx.Err() == nil; {
				select {
				case <-inside.Done():
					return
				case <-tick:
				}
			}
		}()
		fake := clustertest.New(clustertest.Options{Nodes: nodes, PullDelay: m.pull, StartDelay: m.start})
		report, err = clustertest.Scale(inside, fake, groups, opts)
		err = errors.Join(err, fake.Close())
	})
	return report, err
}

// checkMemory refuses a simulation that the kernel would kill.
func checkMemory(groups int, memory int64) error {
	if need := int64(groups) * groupMemory; need > memory {
		return cli.BadInput(fmt.Errorf("simulating %d groups may take %s, and there is %s here: give -groups %d or fewer",
			groups, humanize.IBytes(uint64(need)), humanize.IBytes(uint64(memory)), memory/groupMemory))
	}
	return nil
}
