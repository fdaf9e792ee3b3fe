package placement

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Resources is what a node has, or what one process needs.
//
// On a node, zero means none. A need that names no CPU, GPU or custom resource
// stands for one CPU, so that a node with no CPUs gets only work that asked
// for something else that it has.
type Resources struct {
	// CPU is a number of cores, and may be a fraction.
	CPU float64 `json:"cpu,omitempty"`
	// Memory is in bytes.
	Memory int64 `json:"memory_bytes,omitempty"`
	// Disk is scratch space, in bytes.
	Disk int64 `json:"disk_bytes,omitempty"`
	// GPU is a whole number of devices or, in a need, a share of one device.
	GPU float64 `json:"gpu,omitempty"`
	// Custom holds amounts of anything else that can run out, by name.
	Custom map[string]float64 `json:"custom,omitempty"`
}

// Fractions are counted in whole ten-thousandths, so that taking and giving
// back are exact however often they happen.
const unit = 10_000

const (
	maxAmount = 1e12    // CPUs or custom resources
	maxBytes  = 1 << 60 // memory or disk
	maxGPUs   = 1024    // on one node
)

// Effective returns the need that r stands for: r itself, with one CPU if it
// names no CPU, GPU or custom resource.
func (r Resources) Effective() Resources {
	if r.CPU != 0 || r.GPU != 0 {
		return r
	}
	for _, amount := range r.Custom {
		if amount != 0 {
			return r
		}
	}
	r.CPU = 1
	return r
}

// Validate reports an amount that is negative, absurdly large or not a number,
// and a number of GPUs above one that is not whole.
func (r Resources) Validate() error {
	if err := r.validate(); err != nil {
		return fmt.Errorf("placement: %w", err)
	}
	return nil
}

func (r Resources) validate() error {
	err := errors.Join(
		inRange("CPU", r.CPU, maxAmount),
		inRange("memory", float64(r.Memory), maxBytes),
		inRange("disk", float64(r.Disk), maxBytes),
		inRange("GPU", r.GPU, maxGPUs),
	)
	if err != nil {
		return err
	}
	if r.GPU > 1 && r.GPU != math.Trunc(r.GPU) {
		return fmt.Errorf("GPU is %v: want whole devices, or a share of one", r.GPU)
	}
	for _, name := range sortedKeys(r.Custom) {
		if name == "" {
			return errors.New("a custom resource has no name")
		}
		if err := inRange(name, r.Custom[name], maxAmount); err != nil {
			return err
		}
	}
	return nil
}

func inRange(name string, amount, limit float64) error {
	if amount >= 0 && amount <= limit {
		return nil
	}
	return fmt.Errorf("%s is %v: want an amount from 0 to %g", name, amount, limit)
}

// String lists the amounts that are not zero, as in "2 CPU, 4.0 GiB memory".
func (r Resources) String() string {
	var parts []string
	if r.CPU != 0 {
		parts = append(parts, formatAmount(r.CPU)+" CPU")
	}
	if r.Memory != 0 {
		parts = append(parts, formatBytes(r.Memory)+" memory")
	}
	if r.Disk != 0 {
		parts = append(parts, formatBytes(r.Disk)+" disk")
	}
	if r.GPU != 0 {
		parts = append(parts, formatAmount(r.GPU)+" GPU")
	}
	for _, name := range sortedKeys(r.Custom) {
		parts = append(parts, formatAmount(r.Custom[name])+" "+name)
	}
	if len(parts) == 0 {
		return "nothing"
	}
	return strings.Join(parts, ", ")
}

func formatAmount(amount float64) string { return strconv.FormatFloat(amount, 'f', -1, 64) }

func formatBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// toUnits rounds down, so that three needs of a third fit in one, but never to
// zero, so that a tiny need still keeps off a node that has none.
func toUnits(amount float64) int64 {
	if amount == 0 {
		return 0
	}
	return max(1, int64(amount*unit+1e-6))
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
