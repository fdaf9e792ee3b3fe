package cgroup_test

import (
	"errors"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/internal/cgroup"
)

const (
	hybridMounts = `36 27 0:32 / /sys/fs/cgroup rw,relatime - tmpfs tmpfs rw,mode=755
37 36 0:33 / /sys/fs/cgroup/cpu rw,relatime - cgroup cgroup rw,cpu
38 36 0:34 / /sys/fs/cgroup/cpuacct rw,relatime - cgroup cgroup rw,cpuacct
39 36 0:35 / /sys/fs/cgroup/cpuset rw,relatime - cgroup cgroup rw,cpuset
40 36 0:36 / /sys/fs/cgroup/memory rw,relatime - cgroup cgroup rw,memory
46 36 0:42 / /sys/fs/cgroup/unified rw,relatime - cgroup2 cgroup2 rw
`
	unifiedMount = "35 24 0:30 / /sys/fs/cgroup rw,nosuid,nodev,noexec,relatime shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
	unlimitedV1  = "9223372036854771712\n"
)

func TestGroupsGiveTheirTightestLimits(t *testing.T) {
	machine := cgroup.Memory{Limit: 10000, WorkingSet: 3000, Available: 7000}
	cores := float64(runtime.NumCPU())
	for name, tc := range map[string]struct {
		files  map[string]string
		memory cgroup.Memory
		cpus   float64
		kills  int64 // -1 if unsupported
	}{
		"no cgroups": {nil, machine, cores, -1},
		"v1 beside v2, limited by a shared parent": {map[string]string{
			"proc/7/cgroup":       "4:memory:/jobs/a\n3:cpuset:/other\n2:cpuacct:/\n1:cpu:/\n0::/\n",
			"proc/self/mountinfo": hybridMounts,
			"sys/fs/cgroup/memory/jobs/a/memory.limit_in_bytes": unlimitedV1,
			"sys/fs/cgroup/memory/jobs/a/memory.usage_in_bytes": "900\n",
			"sys/fs/cgroup/memory/jobs/a/memory.stat":           "inactive_file 1\ntotal_cache 600\ntotal_shmem 100\ntotal_inactive_file 200\ntotal_active_file 300\n",
			"sys/fs/cgroup/memory/jobs/a/memory.oom_control":    "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
			"sys/fs/cgroup/memory/jobs/memory.limit_in_bytes":   "2000\n",
			"sys/fs/cgroup/memory/jobs/memory.usage_in_bytes":   "1500\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":                "-1\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":               "100000\n",
		}, cgroup.Memory{Limit: 2000, WorkingSet: 400, Available: 500}, cores, 2},
		"v1 in a container that sees only its own group": {map[string]string{
			"proc/7/cgroup": "5:cpu,cpuacct:/docker/a b\n4:memory:/docker/a b\n",
			"proc/self/mountinfo": `1 0 0:1 /docker/a\040b /sys/fs/cgroup/memory ro master:1 - cgroup cgroup rw,memory
2 0 0:2 /docker/a\040b /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct
3 0 0:1 /docker/a /mnt/other ro - cgroup cgroup rw,memory`,
			"sys/fs/cgroup/memory/memory.limit_in_bytes":  "512\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes":  "112\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, cgroup.Memory{Limit: 512, WorkingSet: 112, Available: 400}, 0.5, -1},
		"v2 with the controller off in the leaf": {map[string]string{
			"proc/7/cgroup":                        "0::/pod/app/leaf\n",
			"proc/self/mountinfo":                  unifiedMount,
			"sys/fs/cgroup/pod/app/memory.max":     "max\n",
			"sys/fs/cgroup/pod/app/memory.current": "1000\n",
			"sys/fs/cgroup/pod/app/memory.stat":    "anon 300\ninactive_file 400\nactive_file 200\nslab_reclaimable 50\n",
			"sys/fs/cgroup/pod/app/memory.events":  "low 0\nhigh 0\nmax 9\noom 3\noom_kill 1\noom_group_kill 0\n",
			"sys/fs/cgroup/pod/app/cpu.max":        "max 100000\n",
			"sys/fs/cgroup/pod/memory.max":         "9000\n",
			"sys/fs/cgroup/pod/memory.current":     "1000\n",
			"sys/fs/cgroup/pod/cpu.max":            "25000 100000\n",
		}, cgroup.Memory{Limit: 9000, WorkingSet: 350, Available: 7000}, 0.25, 1},
		"the root of v2": {map[string]string{
			"proc/7/cgroup": "0::/\n", "proc/self/mountinfo": unifiedMount, "proc/vmstat": "pgfault 8\noom_kill 4\n",
		}, machine, cores, 4},
		"outside our namespace": {map[string]string{
			"proc/7/cgroup": "0::/../other\n", "proc/self/mountinfo": unifiedMount, "sys/fs/cgroup/memory.max": "5\n",
		}, machine, cores, -1},
	} {
		t.Run(name, func(t *testing.T) {
			root := fstest.MapFS{}
			for path, text := range tc.files {
				root[path] = &fstest.MapFile{Data: []byte(text)}
			}
			g := cgroup.OpenFS(root, machine)
			if got, err := g.Memory(); err != nil || got != tc.memory {
				t.Errorf("Memory() = %+v, %v; want %+v", got, err, tc.memory)
			}
			if got := g.CPUs(); got != tc.cpus {
				t.Errorf("CPUs() = %v; want %v", got, tc.cpus)
			}
			kills, err := g.OOMKills()
			if errors.Is(err, errors.ErrUnsupported) {
				kills = -1
			}
			if kills != tc.kills {
				t.Errorf("OOMKills() = %v, %v; want %v", kills, err, tc.kills)
			}
		})
	}
}

func TestThisMachineIsPlausible(t *testing.T) {
	m, err := cgroup.Self().Memory()
	if err != nil || m.WorkingSet <= 0 || m.Available <= 0 || m.Available > m.Limit {
		t.Errorf("Memory() = %+v, %v", m, err)
	}
}
