package local

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/shirou/gopsutil/v3/disk"

	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/cgroup"
)

// thisMachine returns what this program may use. A container with less than one CPU can still run one worker.
func thisMachine() (placement.Node, error) {
	group := cgroup.Self()
	memory, err := group.Memory()
	if err != nil {
		return placement.Node{}, err
	}
	node := placement.Node{Name: "local", Resources: placement.Resources{CPU: max(group.CPUs(), 1), Memory: memory.Limit}}
	if scratch, err := disk.Usage(os.TempDir()); err == nil {
		node.Resources.Disk = int64(min(scratch.Free, 1<<50))
	}
	if visible, limited := os.LookupEnv("CUDA_VISIBLE_DEVICES"); limited {
		node.Devices = visibleDevices(visible)
		node.Resources.GPU = float64(len(node.Devices))
	} else {
		files, _ := filepath.Glob("/dev/nvidia[0-9]*") // The pattern is well formed.
		node.Resources.GPU = float64(len(files))
	}
	return node, nil
}

// visibleDevices reads a list of indexes and UUIDs as CUDA does: it ends at the first entry that is neither.
func visibleDevices(list string) (devices []string) {
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		isIndex := name != "" && strings.Trim(name, "0123456789") == ""
		if !isIndex && !strings.HasPrefix(name, "GPU-") && !strings.HasPrefix(name, "MIG-") {
			break
		}
		devices = append(devices, name)
	}
	return devices
}
