package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/placement"
)

const nodeCPUs = 4

// A model is the cluster that the fake stands for.
type model struct {
	nodes       int
	pull, start time.Duration
}

// simulate runs the test on the fake, by a clock that jumps ahead whenever all goroutines wait.
func (m model) simulate(ctx context.Context, groups int, opts clustertest.ScaleOptions) (report *clustertest.ScaleReport, err error) {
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
