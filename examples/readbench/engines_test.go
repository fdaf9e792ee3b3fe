//go:build engines

package main

import (
	"os"
	"strings"
	"testing"
)

func TestMeasuresOnASlurmNode(t *testing.T) {
	if !strings.Contains(os.Getenv("MILLRACE_ENGINES"), "slurm") {
		t.Skip("Slurm is not up: run this test through .ci/engines")
	}
	shared := must(os.MkdirTemp(os.Getenv("MILLRACE_SHARED"), "readbench")) //nolint:usetesting // it must be where the nodes can reach
	measured(t, "-data", photos(shared), "-format", "folder", "-backend", "slurm", "-shared", shared)
	if left := must(os.ReadDir(shared)); len(left) != 1 {
		t.Errorf("left %v behind", left)
	}
}
