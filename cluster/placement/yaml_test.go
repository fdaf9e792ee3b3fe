package placement_test

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/placement"
)

func TestLoadNodesVersion1(t *testing.T) {
	nodes, err := placement.LoadNodes("testdata/v1.yaml")
	if err != nil || len(nodes) != 9 {
		t.Fatalf("got %d nodes, %v", len(nodes), err)
	}
	for i, want := range map[int]placement.Node{
		0: {Name: "head", Group: "head", Resources: res{Memory: 32 * gib}, MemoryThreshold: 0.75},
		1: {Name: "gpu-0", Group: "gpu", Resources: res{Memory: 192 * gib, GPU: 4}, Labels: map[string]string{"accelerator": "t4", "zone": "zürich"}},
		8: {Name: "cpu-3", Group: "cpu", Resources: res{CPU: 15.5, Memory: 64 * gib, Disk: 1.5e12, Custom: map[string]float64{"licence": 2}}, Spot: true},
	} {
		if !reflect.DeepEqual(nodes[i], want) {
			t.Errorf("got %+v, want %+v", nodes[i], want)
		}
	}
}

func TestNodeFilesAsPeopleSaveThem(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(data)
	want, _ := placement.ReadNodes(strings.NewReader(clean))
	for name, text := range map[string]string{
		"Windows":          "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"document markers": "---\n" + clean + "---\n",
		"no version":       strings.TrimPrefix(clean, "version: 1\n"),
		"other spellings": strings.NewReplacer(
			"32GiB", "32Gi", "64GiB", "64 gib", "75%", "0.75", "true", "yes", "count: 4", "count: 04").Replace(clean),
	} {
		if got, err := placement.ReadNodes(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestCountOfZeroIsNoNodes(t *testing.T) {
	nodes, err := placement.ReadNodes(strings.NewReader("groups: [{name: a, count: 0, cpu: 1, memory: 1GB}]"))
	if err != nil || len(nodes) != 0 {
		t.Errorf("got %v, %v", nodes, err)
	}
}

func TestBadNodeFiles(t *testing.T) {
	one := func(keys string) string { return "groups:\n- {name: a, " + keys + "}\n" }
	const good = "cpu: 1, memory: 1GB"
	for text, says := range map[string]string{
		"":                                   "no node groups",
		"nodes: []":                          `line 1: unknown key "nodes"`,
		"- name: a":                          `want a list under "groups"`,
		"groups: {a: 1}":                     "want a list of groups",
		"version: 2\nracks: []":              "format version 2",
		"groups: [{cpu: 1}]":                 "group 1 has no name",
		one(good + ", gpus: 1"):              `line 2: unknown key "gpus"`,
		one(good + ", cpu: 2"):               `"cpu" already defined`,
		one("memory: 1GB"):                   "cpu is missing",
		one("cpu: , memory: 1GB"):            "cpu is missing",
		one("cpu: 1"):                        "memory is missing",
		one("cpu: 500m, memory: 1GB"):        "line 2: want a number",
		one("cpu: -1, memory: 1GB"):          "CPU is -1",
		one("cpu: 1, memory: 64"):            "want a size with its unit",
		one(`cpu: 1, memory: "1,5GiB"`):      "want a size with its unit",
		one(good + ", count: 2.5"):           "want a whole number",
		one(good + ", count: 2000000"):       "more than 1000000 nodes",
		one(good + ", gpu: 0.5"):             "whole devices",
		one(good + ", spot: maybe"):          "want true or false",
		one(good + ", memory_threshold: 0"):  "want a share",
		one(good + ", memory_threshold: 75"): "want a share",
		one(good) + "- {name: a}":            "two groups",
		one(good) + "---\n" + one(good):      "goes on after",
		strings.Repeat("#", 5<<20):           "larger than 4.0 MiB",
	} {
		if _, err := placement.ReadNodes(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.60q: got %v, want %q", text, err, says)
		}
	}
}
