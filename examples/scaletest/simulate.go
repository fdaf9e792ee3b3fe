package main

import (
	"context"
	"errors"
	"fmt"
	"math"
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

// simulate runs the test on the fake. Its delays pass in real time, so the times hold the library's own cost as well.
func (m model) simulate(ctx context.Context, groups int, opts clustertest.ScaleOptions) (*clustertest.ScaleReport, error) {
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
	if opts.Rate == 0 {
		opts.Rate = 500
	}
	if opts.Timeout == 0 { // Groups for which there is no room would otherwise be waited for as on an engine.
		submitting := time.Duration(float64(groups) / opts.Rate * float64(time.Second))
		opts.Timeout = submitting + 2*(m.pull+m.start) + 20*time.Second + time.Duration(groups)*20*time.Millisecond
	}
	fake := clustertest.New(clustertest.Options{Nodes: nodes, PullDelay: m.pull, StartDelay: m.start})
	report, err := clustertest.Scale(ctx, fake, groups, opts)
	return report, errors.Join(err, fake.Close())
}

// checkMemory refuses a simulation that the kernel would kill.
func checkMemory(groups int, memory int64) error {
	if need := int64(groups) * groupMemory; need > memory {
		return cli.BadInput(fmt.Errorf("simulating %d groups may take %s, and there is %s here: give -groups %d or fewer",
			groups, humanize.IBytes(uint64(need)), humanize.IBytes(uint64(memory)), memory/groupMemory))
	}
	return nil
}
