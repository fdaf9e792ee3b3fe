package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/placement"
)

const (
	mebibyte      = 1 << 20
	largestAmount = 1e12 // of a custom resource that placement accepts
)

// Nodes returns the nodes of the backend's partition, or of the default one, less those that are down or drained. A
// feature "ssd" becomes the label ssd=true, and a feature "rack=4" the label rack=4. Generic resources other than GPUs
// become custom resources. A node whose group in Options.Nodes has no CPUs, or no GPUs, has none here.
func (b *Backend) Nodes(ctx context.Context) ([]placement.Node, error) {
	s, err := b.sinfo(ctx)
	if err != nil {
		return nil, fmt.Errorf("slurm: %w", err)
	}
	return slices.DeleteFunc(overlay(s.nodes, b.groups), func(n placement.Node) bool { return s.down[n.Name] }), nil
}

func overlay(actual []placement.Node, groups []nodegroup.Group) []placement.Node {
	nodes := make([]placement.Node, len(actual))
	for i, n := range actual {
		nodes[i] = nodegroup.Overlay(n, groups)
	}
	return nodes
}

// A site is what submitting needs to know of the cluster.
type site struct {
	nodes        []placement.Node // in the backend's partitions, up or down
	everyNode    []placement.Node
	down         map[string]bool
	maxArraySize int
	memoryPerCPU int64 // for a job that names no amount; 0 if there is no such default
	read         time.Time
}

var (
	arrayLimit    = regexp.MustCompile(`(?m)(?:^MaxArraySize|\bmax_array_tasks)\s*=\s*(\d+)`)
	defaultMemory = regexp.MustCompile(`(?m)^DefMemPerCPU\s*=\s*(\d+)`)
	// outOfService leaves out the nodes that are only powered down, for Slurm starts those on demand.
	outOfService = regexp.MustCompile(`^(down|drain|fail|future|inval|maint)|\*$`)
)

// site asks Slurm at most once a minute, however many jobs start.
func (b *Backend) site(ctx context.Context) (*site, error) {
	select {
	case b.siteTurn <- struct{}{}:
		defer func() { <-b.siteTurn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if b.lastSite != nil && time.Since(b.lastSite.read) < time.Minute {
		return b.lastSite, nil
	}
	s, err := b.sinfo(ctx)
	if err != nil {
		return nil, err
	}
	config, err := run(ctx, "scontrol", "show", "config")
	if err != nil {
		return nil, err
	}
	for i, m := range arrayLimit.FindAllStringSubmatch(config, -1) {
		if n := number(m[1], 0); i == 0 || n < s.maxArraySize {
			s.maxArraySize = n
		}
	}
	if m := defaultMemory.FindStringSubmatch(config); m != nil {
		s.memoryPerCPU = int64(number(m[1], 0)) * mebibyte
	}
	b.lastSite = s
	return s, nil
}

// partitions returns those that sbatch will use, or nil for the default one.
func (b *Backend) partitions() []string {
	list := cmp.Or(b.opts.Partition, os.Getenv("SBATCH_PARTITION"))
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

func (b *Backend) sinfo(ctx context.Context) (*site, error) {
	fields := []string{"NodeList", "Partition", "CPUs", "Memory", "Disk", "Gres", "StateLong", "Features"}
	output, err := run(ctx, "sinfo", "--noheader", "--Node", "--all", format(fields...))
	if err != nil {
		return nil, err
	}
	s, partitions := &site{down: make(map[string]bool), read: time.Now()}, b.partitions()
	for _, row := range table(output, len(fields)) {
		node, err := parseNode(row)
		if err != nil {
			return nil, fmt.Errorf("sinfo: node %s: %w", row[0], err)
		}
		s.everyNode = append(s.everyNode, node)
		partition, isDefault := strings.CutSuffix(row[1], "*")
		if _, seen := s.down[node.Name]; !seen && (slices.Contains(partitions, partition) || partitions == nil && isDefault) {
			node.Group = partition
			s.nodes, s.down[node.Name] = append(s.nodes, node), outOfService.MatchString(row[6])
		}
	}
	switch {
	case len(s.nodes) > 0:
		return s, nil
	case partitions == nil:
		return nil, errors.New("the cluster has no default partition: set Options.Partition")
	default:
		return nil, fmt.Errorf("sinfo lists no nodes in partition %q", strings.Join(partitions, ","))
	}
}

func parseNode(row []string) (placement.Node, error) {
	var numbers [3]int64
	for i := range numbers {
		var err error
		if numbers[i], err = strconv.ParseInt(strings.TrimSuffix(row[2+i], "+"), 10, 64); err != nil {
			return placement.Node{}, err
		}
	}
	node := placement.Node{
		Name: row[0], MemoryThreshold: 1, Labels: make(map[string]string),
		Resources: placement.Resources{CPU: float64(numbers[0]), Memory: numbers[1] * mebibyte, Disk: numbers[2] * mebibyte},
	}
	for name, count := range parseGres(row[5]) {
		if name == "gpu" {
			node.Resources.GPU = count
		} else {
			setCustom(&node.Resources, name, min(count, largestAmount))
		}
	}
	for feature := range strings.SplitSeq(row[7], ",") {
		if key, value, ok := strings.Cut(feature, "="); ok {
			node.Labels[key] = value
		} else if feature != "(null)" && feature != "" {
			node.Labels[feature] = "true"
		}
	}
	return node, nil
}

var (
	gresNote  = regexp.MustCompile(`\([^)]*\)`) // "(S:0,1)", "(null)"
	gresEntry = regexp.MustCompile(`^([^:]+)(?::.*?)??(?::(\d+)([KMGTP]?))?$`)
)

// parseGres sums a list such as "gpu:a100:4(S:0,1),gpu:t4:1,lustre:no_consume:4G" by name.
func parseGres(list string) map[string]float64 {
	counts := make(map[string]float64)
	for entry := range strings.SplitSeq(gresNote.ReplaceAllString(list, ""), ",") {
		m := gresEntry.FindStringSubmatch(entry)
		if m == nil {
			continue
		}
		count, err := strconv.ParseFloat(m[2], 64)
		if err != nil {
			count = 1
		}
		if m[3] != "" {
			count *= float64(int64(1) << (10 * (1 + strings.Index("KMGTP", m[3]))))
		}
		counts[m[1]] += count
	}
	return counts
}
