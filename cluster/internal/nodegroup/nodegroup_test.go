package nodegroup_test

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/placement"
)

func TestRules(t *testing.T) {
	declared, err := placement.ReadNodes(strings.NewReader(`groups:
- {name: head, cpu: 0, memory: 1GiB}
- {name: gpu, count: 2, cpu: 0, gpu: 4, memory: 1GiB, labels: {pool: a100}}
- {name: cpu, count: 2, cpu: 8, memory: 1GiB, spot: true}
`))
	if err != nil {
		t.Fatal(err)
	}
	actual := []placement.Node{
		{Name: "head"},
		{Name: "g7", Labels: map[string]string{"pool": "a100"}},
		{Name: "cpu-1"},
		{Name: "undeclared", Labels: map[string]string{"ssd": "true"}},
	}
	for want, role := range map[string]placement.Role{
		"cpu-1 undeclared": {},
		"g7 undeclared":    {Resources: placement.Resources{GPU: 1}},
		"undeclared":       {Selector: map[string]string{"ssd": "true"}},
		"cpu-1":            {Selector: map[string]string{"spot": "true"}},
		"g7":               {Resources: placement.Resources{GPU: 1}, Selector: map[string]string{"group": "gpu"}},
		"no node group matches map[group:head] and has 1 CPU": {Selector: map[string]string{"group": "head"}},
	} {
		rule, err := nodegroup.For(role, nodegroup.Of(declared))
		var got []string
		for _, n := range actual {
			if rule.Allows(n) {
				got = append(got, n.Name)
			}
		}
		if err != nil {
			got = []string{err.Error()}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v: got %v, want %s", role, got, want)
		}
	}
}
