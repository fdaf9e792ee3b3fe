package backend_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
)

var program = cli.Program{Name: "try", Run: func(ctx context.Context, env *cli.Env) error {
	choice := backend.Flags(env.Flags, "local")
	choice.NodesFlag()
	choice.SharedFlag()
	if err := env.Parse(); err != nil {
		return err
	}
	b, err := choice.Open()
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stdout, "%T in [%s]", b, choice.JobDir())
	if choice.Name == "local" {
		nodes, err := b.Nodes(ctx)
		fmt.Fprintf(env.Stdout, " on %s", nodes[0].Name)
		return err
	}
	return nil
}}

func TestFlagsChooseTheBackend(t *testing.T) {
	nodes := filepath.Join(t.TempDir(), "nodes.yaml")
	if err := os.WriteFile(nodes, []byte("groups:\n- {name: big, cpu: 4, memory: 1GiB}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"-nodes", nodes}, cli.Passed, "*local.Backend in [] on big"},
		{[]string{"-backend=slurm", "-shared=/scratch", "-slurm-arg=--qos=low"}, cli.Passed, "*slurm.Backend in [/scratch/try-"},
		{[]string{"-backend=kube"}, cli.BadUsage, "kube"},
		{[]string{"-backend=ray"}, cli.BadUsage, `-backend is "ray": want local, slurm or kube`},
		{[]string{"-nodes=absent.yaml"}, cli.BadUsage, "absent.yaml"},
		{[]string{"-slurm-partition=gpu"}, cli.BadUsage, "-slurm-partition needs -backend slurm"},
	} {
		var out strings.Builder
		if status := program.Exec(t.Context(), c.args, &out, &out); status != c.status || !strings.Contains(out.String(), c.want) {
			t.Errorf("%q: status %d and %q, want %d and %q", c.args, status, &out, c.status, c.want)
		}
	}
}
