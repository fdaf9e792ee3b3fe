package slurm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/cluster/slurm"
)

// BenchmarkSnapshot times a new driver's first look at a job, from squeue's output to the last status.
func BenchmarkSnapshot(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(count, " workers"), func(b *testing.B) {
			f, l := newFake(b), launch(b.TempDir(), "true", workers(count))
			f.set("scontrol.out", "MaxArraySize = 1000\n")
			start(b, f.backend(slurm.Options{}), l)
			var rows strings.Builder
			for i := range count {
				fmt.Fprintf(&rows, "%s.1.%d|%d|N/A|%d|RUNNING|low|n1|0|0|1799063505|1799063506|NONE|None|\n", l.Job.ID, i/1000, 101+i/1000, i%1000)
			}
			f.set("squeue.out", rows.String())
			for b.Loop() {
				left := count
				for s, err := range f.backend(slurm.Options{}).Watch(b.Context(), l.Job) {
					if err != nil || !running(s) {
						b.Fatal(s, err)
					}
					if left--; left == 0 {
						break
					}
				}
			}
		})
	}
}

// BenchmarkStartGroup times all that goes before sbatch, for a group whose two roles differ.
func BenchmarkStartGroup(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			f := newFake(b)
			var rows strings.Builder
			for i := range nodes {
				fmt.Fprintf(&rows, "n%d|all*|64|256000|0|gpu:%d|idle|rack=%d|\n", i, i%2*8, i/40)
			}
			f.set("sinfo.out", rows.String())
			backend := f.backend(slurm.Options{Nodes: []placement.Node{{Name: "n0"}}})
			for b.Loop() {
				start(b, backend, launch(b.TempDir(), "true", role("trainer", nodes, need{GPU: 1}), role("loader", nodes/4, need{CPU: 32})))
			}
		})
	}
}
