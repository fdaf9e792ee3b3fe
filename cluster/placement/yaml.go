package placement

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
)

const (
	fileVersion  = 1
	maxFileBytes = 4 << 20
	maxNodes     = 1_000_000
)

// LoadNodes reads a file of node groups, as ReadNodes does.
func LoadNodes(path string) ([]Node, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("placement: %w", err)
	}
	defer f.Close()
	nodes, err := readNodes(f)
	if err != nil {
		return nil, fmt.Errorf("placement: %s: %w", path, err)
	}
	return nodes, nil
}

// ReadNodes reads node groups in YAML, and returns their nodes:
//
//	groups:
//	  - {name: head, cpu: 0, memory: 32GiB, memory_threshold: 75%}
//	  - {name: gpu, count: 4, cpu: 0, gpu: 4, memory: 192GiB, spot: true}
//
// A group needs name, cpu and memory, and may have count, disk, gpu, custom,
// labels, memory_threshold and spot. Any other key is an error. Its nodes are
// named NAME-0, NAME-1 and so on, or NAME alone if it gives no count.
func ReadNodes(r io.Reader) ([]Node, error) {
	nodes, err := readNodes(r)
	if err != nil {
		return nil, fmt.Errorf("placement: %w", err)
	}
	return nodes, nil
}

type nodeFile struct {
	Version int         `yaml:"version"`
	Groups  []nodeGroup `yaml:"groups"`
}

// A nodeGroup has pointers where zero and absent differ.
type nodeGroup struct {
	Name      string             `yaml:"name"`
	Count     *count             `yaml:"count"`
	CPU       *float64           `yaml:"cpu"`
	Memory    *size              `yaml:"memory"`
	Disk      size               `yaml:"disk"`
	GPU       float64            `yaml:"gpu"`
	Custom    map[string]float64 `yaml:"custom"`
	Labels    map[string]string  `yaml:"labels"`
	Threshold share              `yaml:"memory_threshold"`
	Spot      bool               `yaml:"spot"`
}

func readNodes(r io.Reader) ([]Node, error) {
	file, err := decodeFile(r)
	if err != nil {
		return nil, err
	}
	if len(file.Groups) == 0 {
		return nil, errors.New(`no node groups: want a list under "groups"`)
	}
	var nodes []Node
	groups, names := make(map[string]bool), make(map[string]bool)
	for i, g := range file.Groups {
		if g.Name == "" {
			return nil, fmt.Errorf("group %d has no name", i+1)
		}
		if groups[g.Name] {
			return nil, fmt.Errorf("two groups are named %q", g.Name)
		}
		groups[g.Name] = true
		added, err := g.nodes(maxNodes - len(nodes))
		if err != nil {
			return nil, fmt.Errorf("group %q: %w", g.Name, err)
		}
		for _, n := range added {
			if names[n.Name] {
				return nil, fmt.Errorf("two nodes are named %q", n.Name)
			}
			names[n.Name] = true
		}
		nodes = append(nodes, added...)
	}
	return slices.Clip(nodes), nil
}

func decodeFile(r io.Reader) (nodeFile, error) {
	var file nodeFile
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return file, err
	}
	if len(data) > maxFileBytes {
		return file, fmt.Errorf("the file is larger than %s", formatBytes(maxFileBytes))
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	err = decoder.Decode(&file)
	if file.Version > fileVersion {
		return file, fmt.Errorf("the file has format version %d, and this program reads up to version %d", file.Version, fileVersion)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return file, errors.New(plainWords(err))
	}
	for err == nil {
		var more any
		if err = decoder.Decode(&more); more != nil || err != nil && !errors.Is(err, io.EOF) {
			return file, errors.New(`the file goes on after "---": put all groups in one list`)
		}
	}
	return file, nil
}

// plainWords restates the decoder's errors without the names of Go types.
func plainWords(err error) string {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = typeErr.Errors[0]
	}
	for _, rule := range [][2]string{
		{`field (.*) not found in type \S+nodeFile`, `unknown key "$1": want groups or version`},
		{`field (.*) not found in type \S+nodeGroup`, `unknown key "$1": want name, count, cpu, memory, disk, gpu, custom, labels, memory_threshold or spot`},
		{`field (.*) already set in type \S+`, `key "$1" is given twice`},
		{`cannot unmarshal !!\w+ (.*) into (float64|int)`, `want a number without quotes or a unit, such as 2 or 0.5, not $1`},
		{`found character that cannot start any token`, `$0, such as a tab or a Markdown fence`},
		{`mapping values are not allowed in this context`, `$0: check the indentation, and that a plain space follows each colon`},
		{`cannot unmarshal !!\w+ (.*) into bool`, `want true or false, not $1`},
		{`cannot unmarshal .* into \[\]\S+`, `want a list of groups, each starting with "- "`},
		{`cannot unmarshal .* into \S+nodeFile`, `want a list under "groups"`},
		{`cannot unmarshal .* into (map\S+|\S+nodeGroup)`, `want "key: value" pairs`},
	} {
		text = regexp.MustCompile(rule[0]).ReplaceAllString(text, rule[1])
	}
	return text
}

func (g nodeGroup) nodes(limit int) ([]Node, error) {
	if g.CPU == nil {
		return nil, errors.New("cpu is missing: write 0 for nodes that take no CPU work")
	}
	if g.Memory == nil {
		return nil, errors.New("memory is missing")
	}
	node := Node{
		Name: g.Name, Group: g.Name, Labels: g.Labels, MemoryThreshold: float64(g.Threshold), Spot: g.Spot,
		Resources: Resources{CPU: *g.CPU, Memory: int64(*g.Memory), Disk: int64(g.Disk), GPU: g.GPU, Custom: g.Custom},
	}
	if err := node.validate(); err != nil {
		return nil, err
	}
	if g.Count == nil {
		return []Node{node}, nil
	}
	if int(*g.Count) > limit {
		return nil, fmt.Errorf("the file has more than %d nodes", maxNodes)
	}
	nodes := make([]Node, *g.Count)
	for i := range nodes {
		nodes[i] = node
		nodes[i].Name = g.Name + "-" + strconv.Itoa(i)
		nodes[i].Labels, nodes[i].Resources.Custom = maps.Clone(g.Labels), maps.Clone(g.Custom)
	}
	return nodes, nil
}

// A count is a decimal whole number. YAML itself would read 010 as eight, and
// cut 2.5 to 2.
type count int

func (c *count) UnmarshalYAML(n *yaml.Node) error {
	v, err := strconv.ParseUint(n.Value, 10, 31)
	if err != nil {
		return fmt.Errorf("line %d: count is %q: want a whole number", n.Line, n.Value)
	}
	*c = count(v)
	return nil
}

// A size is a number of bytes, written with its unit. A bare number is refused,
// for Slurm's users mean megabytes by it and Kubernetes' users bytes; so is a
// comma, which is a decimal mark to some and a separator to others.
type size int64

func (s *size) UnmarshalYAML(n *yaml.Node) error {
	v, err := humanize.ParseBytes(n.Value)
	_, notBare := strconv.ParseFloat(n.Value, 64)
	if err != nil || v > maxBytes || notBare == nil && v != 0 || strings.Contains(n.Value, ",") {
		return fmt.Errorf("line %d: want a size with its unit, such as 512MiB or 1.5GiB, not %q", n.Line, n.Value)
	}
	*s = size(v)
	return nil
}

// A share is written as 0.75 or as 75%.
type share float64

func (s *share) UnmarshalYAML(n *yaml.Node) error {
	number, percent := strings.CutSuffix(n.Value, "%")
	v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		v /= 100
	}
	if ok := err == nil && v > 0 && v <= 1; !ok {
		return fmt.Errorf("line %d: want a share above 0 and at most 1, such as 0.75 or 75%%, not %q", n.Line, n.Value)
	}
	*s = share(v)
	return nil
}
