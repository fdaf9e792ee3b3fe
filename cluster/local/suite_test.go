package local_test

import (
	"context"
	"log"
	"os"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/cluster/placement"
)

func TestMain(m *testing.M) {
	clustertest.ServeIfWorker(limits, obey, where)
	if note := os.Getenv(envNote); note != "" {
		log.Fatal(drive(note))
	}
	goleak.VerifyTestMain(m)
}

func oneNode(resources cluster.Resources) local.Options {
	return local.Options{Nodes: []placement.Node{{Name: "box", Resources: resources, MemoryThreshold: 1}}}
}

func TestLocalConforms(t *testing.T) {
	const memory = 192 << 20
	var latest *local.Backend // preemption is tested with nothing else running
	clustertest.TestBackend(t, func(t *testing.T) cluster.Backend {
		t.Helper()
		b := local.New(oneNode(cluster.Resources{CPU: 3, Memory: memory}))
		if strings.Contains(t.Name(), "Preempted") {
			latest = b
		}
		return b
	}, clustertest.SuiteOptions{
		Ephemeral: true, MemoryLimit: memory,
		Preempt: func(_ context.Context, s cluster.Status) error { return latest.Signal(s.Process, syscall.SIGTERM) },
	})
}
