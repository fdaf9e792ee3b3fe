// Package cgroup says how much CPU and memory a process really has: the least
// that the machine and each control group above the process allow. It reads
// cgroups v1, v2 and a mix of both. Without cgroups, as on macOS, the answers
// are the machine's.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v3/mem"
)

// A Group is the control groups of one process. It holds nothing open, reads
// afresh at each call, and is safe for concurrent use.
type Group struct {
	root        fs.FS
	machine     func() (Memory, error)
	memory, cpu hierarchy
}

// Memory is an amount of memory and its use, in bytes.
type Memory struct {
	// Limit is the smallest of the groups' limits and the machine's memory.
	Limit int64
	// WorkingSet is what the process's own group uses, without the file cache.
	// Where there is no such group, it is what the machine uses.
	WorkingSet int64
	// Available is what can still be taken before any limit is met. It is less
	// than Limit - WorkingSet where others share a parent group or the machine.
	Available int64
}

// Self returns the groups of this process.
func Self() *Group { return Of(os.Getpid()) }

// Of returns the groups that process pid is in now.
func Of(pid int) *Group { return open(os.DirFS("/"), pid, machineMemory) }

func open(root fs.FS, pid int, machine func() (Memory, error)) *Group {
	// Where these cannot be read there are no groups to be found, and the machine answers.
	groups, _ := fs.ReadFile(root, fmt.Sprintf("proc/%d/cgroup", pid))
	mounts, _ := fs.ReadFile(root, "proc/self/mountinfo")
	return &Group{
		root:    root,
		machine: machine,
		memory:  locate("memory", string(groups), string(mounts)),
		cpu:     locate("cpu", string(groups), string(mounts)),
	}
}

func machineMemory() (Memory, error) {
	m, err := mem.VirtualMemory()
	if err != nil {
		return Memory{}, err
	}
	return Memory{Limit: int64(m.Total), WorkingSet: int64(m.Total - m.Available), Available: int64(m.Available)}, nil
}

// Name tells the memory group from others on this machine. It is "" if there is none.
func (g *Group) Name() string {
	if len(g.memory.dirs) == 0 {
		return ""
	}
	return "/" + g.memory.dirs[0]
}

// CPUs returns the smallest of the groups' quotas and the number of cores that
// the calling process may run on. It may be a fraction.
func (g *Group) CPUs() float64 {
	cpus := float64(runtime.NumCPU())
	for _, dir := range g.cpu.dirs {
		text := g.read(dir, "cpu.max")
		if !g.cpu.unified {
			text = g.read(dir, "cpu.cfs_quota_us") + " " + g.read(dir, "cpu.cfs_period_us")
		}
		var quota, period float64
		if _, err := fmt.Sscan(text, &quota, &period); err == nil && quota > 0 && period > 0 {
			cpus = min(cpus, quota/period)
		}
	}
	return cpus
}

// Memory returns the memory that the process has, and its use now.
func (g *Group) Memory() (Memory, error) {
	m, err := g.machine()
	if err != nil {
		return Memory{}, fmt.Errorf("reading the machine's memory: %w", err)
	}
	files := memoryV1
	if g.memory.unified {
		files = memoryV2
	}
	total, own := m.Limit, true
	for _, dir := range g.memory.dirs {
		limit, err := strconv.ParseInt(g.read(dir, files.limit), 10, 64)
		limited := err == nil && limit < total
		if !limited && !own {
			continue
		}
		used, ok := g.workingSet(dir, files)
		if ok && own {
			m.WorkingSet, own = used, false
		}
		if limited {
			m.Limit = min(m.Limit, limit)
			m.Available = max(0, min(m.Available, limit-used))
		}
	}
	return m, nil
}

type memoryFiles struct {
	limit, usage string
	reclaimable  []string // keys of memory.stat
}

// Active file pages are left out as well as inactive ones: a dataset that is read
// twice is "active", and the kernel still drops it before it kills anything.
// Shared memory and tmpfs are on the anonymous lists, so they stay counted.
var (
	memoryV1 = memoryFiles{"memory.limit_in_bytes", "memory.usage_in_bytes", []string{"total_inactive_file", "total_active_file"}}
	memoryV2 = memoryFiles{"memory.max", "memory.current", []string{"inactive_file", "active_file", "slab_reclaimable"}}
)

func (g *Group) workingSet(dir string, files memoryFiles) (int64, bool) {
	used, err := strconv.ParseInt(g.read(dir, files.usage), 10, 64)
	if err != nil {
		return 0, false
	}
	stat := g.read(dir, "memory.stat")
	for _, key := range files.reclaimable {
		n, _ := keyed(stat, key)
		used -= n
	}
	return max(0, used), true
}

// OOMKills returns how many processes of the group the kernel has ever killed
// for lack of memory, or [errors.ErrUnsupported] where nothing counts them.
func (g *Group) OOMKills() (int64, error) {
	file := "memory.oom_control"
	if g.memory.unified {
		file = "memory.events"
	}
	for _, dir := range g.memory.dirs {
		if n, ok := keyed(g.read(dir, file), "oom_kill"); ok {
			return n, nil
		}
	}
	machine := g.read("proc", "vmstat") // the root group of v2 has no memory.events
	if n, ok := keyed(machine, "oom_kill"); ok {
		return n, nil
	}
	return 0, errors.ErrUnsupported
}

// read returns "" for a missing file: a group has none for a controller that is off in it.
func (g *Group) read(dir, name string) string {
	data, _ := fs.ReadFile(g.root, dir+"/"+name)
	return strings.TrimSpace(string(data))
}

// keyed finds the line "key number".
func keyed(text, key string) (int64, bool) {
	for line := range strings.SplitSeq(text, "\n") {
		if name, value, _ := strings.Cut(line, " "); name == key {
			n, err := strconv.ParseInt(value, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
