package main

import (
	"cmp"
	"flag"
	"math"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
)

const (
	trainerRole = "trainer"
	loaderRole  = "loader"

	// A trainer that is fed by a loader only receives batches.
	fedCPU, fedMemory = 0.25, 256 << 20
	// A rank's loader is given the most of these that fits.
	mostMemory, leastMemory = 1 << 30, 128 << 20
	leastCPU                = 1.0 / 16
)

// needs is what the command line asks for.
type needs struct {
	gpus, cpus float64
	modest     bool // one CPU at most
}

// fillIn chooses the number of trainers and their GPUs, where the flags do not.
func (n *needs) fillIn(p *plan, nodes []placement.Node, flags *flag.FlagSet) {
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	var devices float64
	for _, node := range nodes {
		devices += node.Resources.GPU
	}
	if given["nodes"] && devices > 0 {
		if !given["gpus"] {
			n.gpus = 1
		}
		if n.gpus > 0 {
			p.Trainers = cmp.Or(p.Trainers, int(devices/max(n.gpus, 1)))
		}
	}
	p.Trainers = cmp.Or(p.Trainers, max(2, p.Loaders))
	// A large machine would be through the generated photos too soon to be judged.
	n.modest = p.Data.Path == ""
}

// roles gives the processes that decode as much as the nodes have room for: first
// memory, then CPUs. If nothing fits, submitting the roles says why.
func (n needs) roles(p plan, nodes []placement.Node) []cluster.Role {
	pool, err := placement.NewPool(nodes)
	if err != nil || len(nodes) == 0 { // the engine does not tell what it has
		return n.sized(p, cmp.Or(n.cpus, 1), mostMemory)
	}
	fits := func(cpu float64, memory int64) bool {
		request := placement.Request{Strategy: placement.Spread}
		for _, r := range n.sized(p, cpu, memory) {
			request.Roles = append(request.Roles, placement.Role{Name: r.Name, Count: r.Count, Resources: r.Resources})
		}
		return pool.Check(request) == nil
	}
	shares := n.cpuShares(p, nodes)
	least := shares[len(shares)-1]
	memory := int64(mostMemory)
	for memory > leastMemory && !fits(least, memory) {
		memory /= 2
	}
	for _, cpu := range shares {
		if fits(cpu, memory) {
			return n.sized(p, cpu, memory)
		}
	}
	return n.sized(p, least, memory)
}

// cpuShares lists the CPUs to try for a process that decodes, from the most down.
func (n needs) cpuShares(p plan, nodes []placement.Node) (shares []float64) {
	if n.cpus > 0 {
		return []float64{n.cpus}
	}
	most := 1.0
	for _, node := range nodes {
		if !n.modest {
			most = max(most, math.Floor(node.Resources.CPU))
		}
	}
	for cpu := most; cpu >= leastCPU; cpu -= min(1, cpu/2) {
		shares = append(shares, cpu)
	}
	if n.gpus > 0 && p.Loaders == 0 {
		shares = append(shares, 0) // GPU nodes may offer no CPUs
	}
	return shares
}

// sized returns the roles, given the CPUs of a process that decodes and its memory for each rank.
func (n needs) sized(p plan, cpu float64, memory int64) []cluster.Role {
	trainers := cluster.Role{Name: trainerRole, Count: p.Trainers, Run: train.With(p)}
	if p.Loaders == 0 {
		trainers.Resources = cluster.Resources{CPU: cpu, Memory: memory, GPU: n.gpus}
		return []cluster.Role{trainers}
	}
	trainers.Resources = cluster.Resources{Memory: min(memory/2, fedMemory), GPU: n.gpus}
	if n.gpus == 0 {
		trainers.Resources.CPU = min(cpu, fedCPU)
	}
	ranks := (p.Trainers + p.Loaders - 1) / p.Loaders
	return []cluster.Role{trainers, {
		Name: loaderRole, Count: p.Loaders, Server: true, Run: serve.With(p),
		Resources: cluster.Resources{CPU: cpu, Memory: int64(ranks) * memory},
	}}
}
