package placement

import (
	"errors"
	"fmt"
	"math"
	"strconv"
)

const defaultMemoryThreshold = 0.95

// Labels that every node has, unless its own Labels say otherwise.
const (
	LabelNode  = "node"  // Node.Name
	LabelGroup = "group" // Node.Group
	LabelSpot  = "spot"  // Node.Spot: "true" or "false"
)

// A Node is one machine.
type Node struct {
	// Name is unique in a pool.
	Name string
	// Group names the kind of machine, such as "head" or "gpu".
	Group string
	// Resources is all that the node has. Zero means none.
	Resources Resources
	// Labels are matched by selectors.
	Labels map[string]string
	// MemoryThreshold is the share of Resources.Memory that work may take,
	// above 0 and at most 1. Zero means 0.95.
	MemoryThreshold float64
	// Spot says that the machine's provider may take it back at any time.
	Spot bool
	// Devices are the GPUs' names in CUDA_VISIBLE_DEVICES, one for each GPU.
	// Nil means "0", "1" and so on.
	Devices []string
}

// MemoryLimit returns how many bytes work may take: the node's memory times
// its threshold.
func (n Node) MemoryLimit() int64 {
	threshold := n.MemoryThreshold
	if threshold == 0 {
		threshold = defaultMemoryThreshold
	}
	return min(n.Resources.Memory, int64(math.Round(float64(n.Resources.Memory)*threshold)))
}

// Matches reports whether the node has every label of the selector, with the
// same value.
func (n Node) Matches(selector map[string]string) bool {
	for key, want := range selector {
		if got, ok := n.label(key); !ok || got != want {
			return false
		}
	}
	return true
}

func (n Node) label(key string) (string, bool) {
	if value, ok := n.Labels[key]; ok {
		return value, true
	}
	switch key {
	case LabelNode:
		return n.Name, true
	case LabelGroup:
		return n.Group, true
	case LabelSpot:
		return strconv.FormatBool(n.Spot), true
	}
	return "", false
}

func (n Node) validate() error {
	if n.Name == "" {
		return errors.New("it has no name")
	}
	if err := n.Resources.validate(); err != nil {
		return err
	}
	if gpus := n.Resources.GPU; gpus != math.Trunc(gpus) {
		return fmt.Errorf("GPU is %v: a node has whole devices", gpus)
	}
	if n.Devices != nil && len(n.Devices) != int(n.Resources.GPU) {
		return fmt.Errorf("it names %d devices for %v GPUs", len(n.Devices), n.Resources.GPU)
	}
	return inRange("the memory threshold", n.MemoryThreshold, 1)
}
