package main

import (
	"context"
	"flag"
	"maps"
	"testing"
	"testing/synctest"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/placement"
)

func TestRaysLayoutKeepsEachRoleOnItsOwnNodes(t *testing.T) {
	nodes, err := placement.LoadNodes("ray-ingest.yaml")
	if err != nil {
		t.Fatal(err)
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.String("nodes", "", "")
	if err := flags.Set("nodes", "ray-ingest.yaml"); err != nil {
		t.Fatal(err)
	}
	p, want := plan{Loaders: 4}, needs{}
	want.fillIn(&p, nodes, flags)
	roles := want.roles(p, nodes)
	idle := cluster.NewTask("idle", func(ctx context.Context, _ bool) (bool, error) { return true, cluster.Self(ctx).Ready("") })
	for i := range roles {
		roles[i].Run = idle.With(true)
	}

	synctest.Test(t, func(t *testing.T) {
		fake := clustertest.New(clustertest.Options{Nodes: nodes})
		defer fake.Close()
		group, err := cluster.SubmitGroup(t.Context(), fake, roles, groupOptions(""))
		if err != nil {
			t.Fatal(err)
		}
		defer group.Close()
		if err := group.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		got := map[string]int{}
		for _, process := range group.Processes() {
			got[process.Role+" on "+process.Node]++
		}
		if want := map[string]int{
			"trainer on gpu-0": 4, "trainer on gpu-1": 4, "trainer on gpu-2": 4, "trainer on gpu-3": 4,
			"loader on cpu-0": 1, "loader on cpu-1": 1, "loader on cpu-2": 1, "loader on cpu-3": 1,
		}; !maps.Equal(got, want) {
			t.Errorf("placed %v, want %v", got, want)
		}
	})
}

func TestDecodersGetWhatTheNodesHaveRoomFor(t *testing.T) {
	const mib = 1 << 20
	machine := func(cpu, gpu float64, memory int64) []placement.Node {
		return []placement.Node{{Name: "a", Resources: placement.Resources{CPU: cpu, GPU: gpu, Memory: memory * mib}}}
	}
	for name, c := range map[string]struct {
		plan
		needs
		nodes  []placement.Node
		cpu    float64
		memory int64
	}{
		"a workstation":           {plan{Trainers: 2}, needs{}, machine(17, 0, 65536), 8, 1024},
		"generated photos":        {plan{Trainers: 2}, needs{modest: true}, machine(64, 0, 65536), 1, 1024},
		"a small container":       {plan{Trainers: 2}, needs{}, machine(1, 0, 512), 0.5, 128},
		"a loader for two":        {plan{Trainers: 2, Loaders: 1}, needs{}, machine(2, 0, 8192), 1, 2048},
		"a loader in a container": {plan{Trainers: 2, Loaders: 1}, needs{}, machine(1, 0, 512), 0.5, 256},
		"GPUs without CPUs":       {plan{Trainers: 4}, needs{gpus: 1}, machine(0, 4, 8192), 0, 1024},
		"CPUs that are given":     {plan{Trainers: 2}, needs{cpus: 3}, machine(16, 0, 8192), 3, 1024},
		"nodes that are not told": {plan{Trainers: 2}, needs{}, nil, 1, 1024},
	} {
		roles := c.roles(c.plan, c.nodes)
		if got := roles[len(roles)-1].Resources; got.CPU != c.cpu || got.Memory != c.memory*mib {
			t.Errorf("%s: %v, want %v CPUs and %d MiB", name, got, c.cpu, c.memory)
		}
	}
}
