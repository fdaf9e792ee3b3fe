package slurm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/cluster/slurm"
)

func listNodes(t *testing.T, b *slurm.Backend) string {
	t.Helper()
	nodes, err := b.Nodes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&text, "%s in %s: %v; %v\n", n.Name, n.Group, n.Resources, n.Labels)
	}
	return text.String()
}

func TestNodesComeFromSinfo(t *testing.T) {
	f := newFake(t)
	want := `head in spared: 2.0 GiB memory; map[login:true]
n1 in low: 2 CPU, 3.9 GiB memory; map[small:true]
n2 in low: 4 CPU, 7.8 GiB memory, 2 fpga; map[avx2:true ssd:true]
n3 in low: 8 CPU, 16 GiB memory, 2 GPU; map[big:true]
`
	if got := listNodes(t, f.backend(slurm.Options{Nodes: []placement.Node{{Name: "head", Group: "spared"}}})); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	t.Setenv("SBATCH_PARTITION", "drained,short")
	if got, want := listNodes(t, f.backend(slurm.Options{})), "s2 in short: 2 CPU, 2.0 GiB memory; map[]\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestNodesOfALargerSite(t *testing.T) {
	f := newFake(t)
	f.set("sinfo.out", `CLUSTER: alpha
g1|gpu*|64|1024|2048|gpu:a100:4(S:0,1),gpu:t4:1(S:1),lustre:no_consume:4K,nic|mixed|rack=4|
asleep|gpu*|1|1024|0|gpu:2080ti:2|idle~|(null)|
silent|gpu*|1|1024|0|(null)|idle*|(null)|
leaving|gpu*|1|1024|0|(null)|draining@|(null)|
`)
	want := `g1 in gpu: 64 CPU, 1.0 GiB memory, 2.0 GiB disk, 5 GPU, 4096 lustre, 1 nic; map[rack:4]
asleep in gpu: 1 CPU, 1.0 GiB memory, 2 GPU; map[]
`
	if got := listNodes(t, f.backend(slurm.Options{})); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestWithoutSlurmTheErrorNamesTheCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := slurm.New(slurm.Options{}).Nodes(t.Context())
	wantError(t, err, `"sinfo": executable file not found`)
}
