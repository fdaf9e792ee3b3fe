package soak

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/internal/proctree"
	"github.com/millrace/millrace/soak/internal/measure"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	heapName        = "heap"
	memoryAvailable = "memory_available"
)

// A count is exact, so that a few more of many thousands are still a leak.
var fewMore = Limits{MinGrowth: 3}

// allProbes returns the probes of a run, whose subject is this process if self is set.
func allProbes(opts Options, processes *measure.Processes, group *cgroup.Group, self bool) []Probe {
	var probes []Probe
	if !opts.OnlyProbes {
		resident := Limits{MinGrowth: 4 * mib, MinShare: 0.02}
		if self {
			// The runtime keeps and returns pages as it likes, and the live heap is the finer measure.
			resident = Limits{MinGrowth: 16 * mib, MinShare: 0.1}
			probes = []Probe{heapProbe(), goroutineProbe()}
		}
		probes = append(probes, processProbe(processes, resident), pssProbe(processes, resident), descriptorProbe(processes))
		if measure.HasGPU() {
			probes = append(probes, gpuProbe(processes), gpuFreeProbe())
		}
	}
	var guards []Probe
	for i, dir := range opts.Dirs {
		if slices.Contains(opts.Dirs[:i], dir) {
			continue
		}
		// A short name matches across workers, restarts and baselines, where paths differ.
		name := filepath.Base(dir)
		if slices.ContainsFunc(opts.Dirs, func(other string) bool { return other != dir && filepath.Base(other) == name }) {
			name = dir
		}
		probes, guards = append(probes, dirProbe(name, dir)), append(guards, diskProbe(name, dir))
	}
	if !opts.OnlyProbes {
		guards = append(guards, memoryProbe(group))
	}
	return slices.Concat(probes, opts.Probes, guards)
}

// single returns a probe of one metric.
func single(m Metric, sample func(context.Context) (float64, error), breakdown func(context.Context) (measure.Breakdown, error)) Probe {
	p := funcProbe{metrics: []Metric{m}, sample: func(ctx context.Context) ([]float64, error) {
		value, err := sample(ctx)
		return []float64{value}, err
	}}
	if breakdown != nil {
		p.breakdown = func(ctx context.Context, _ string) (measure.Breakdown, error) { return breakdown(ctx) }
	}
	return p
}

func heapProbe() Probe {
	var heap measure.Heap
	return single(
		Metric{Name: heapName, Unit: Bytes, About: "live Go heap", Limits: Limits{MinGrowth: 256 * kib, MinShare: 0.02}, DrawsOn: memoryAvailable},
		func(ctx context.Context) (float64, error) { return heap.Live(ctx.Value(atRestKey{}) == true), nil },
		func(context.Context) (measure.Breakdown, error) { return heap.BySite(), nil })
}

func goroutineProbe() Probe {
	return single(
		Metric{Name: "goroutines", About: "goroutines that exist", Limits: fewMore},
		func(context.Context) (float64, error) { return float64(runtime.NumGoroutine()), nil },
		func(context.Context) (measure.Breakdown, error) { return measure.GoroutinesByStack(), nil })
}

func processProbe(processes *measure.Processes, resident Limits) Probe {
	return funcProbe{
		metrics: []Metric{
			{Name: "rss", Unit: Bytes, About: "resident memory", Limits: resident, DrawsOn: memoryAvailable},
			{Name: "threads", About: "threads of all processes", Limits: Limits{MinGrowth: 6}}, // runtimes add a few as load varies
			{Name: "processes", About: "processes, zombies included", Limits: fewMore},
		},
		sample: func(context.Context) ([]float64, error) {
			live, zombies, err := processes.List()
			var rss, threads float64
			for _, p := range live {
				rss, threads = rss+float64(p.RSS), threads+float64(p.Threads)
			}
			return []float64{rss, threads, float64(len(live) + len(zombies))}, err
		},
		breakdown: func(_ context.Context, metric string) (measure.Breakdown, error) {
			switch metric {
			case "rss":
				return processes.Split(measure.RSS)
			case "threads":
				return processes.Split(measure.Threads)
			}
			return processes.ByProgram()
		},
	}
}

func pssProbe(processes *measure.Processes, resident Limits) Probe {
	return single(
		Metric{Name: "pss", Unit: Bytes, About: "resident memory, shared pages divided", Limits: resident, DrawsOn: memoryAvailable},
		func(context.Context) (float64, error) { return processes.Sum(measure.PSS) },
		func(context.Context) (measure.Breakdown, error) { return processes.Split(measure.PSS) })
}

func descriptorProbe(processes *measure.Processes) Probe {
	return funcProbe{
		metrics: []Metric{
			{Name: "descriptors", About: "open descriptors", Limits: fewMore},
			{Name: "deleted_bytes", Unit: Bytes, About: "deleted files that are still held open", Limits: Limits{MinGrowth: 64 * kib}},
		},
		sample: func(context.Context) ([]float64, error) {
			d, err := processes.Descriptors(false)
			var deleted float64
			for _, size := range d.Deleted {
				deleted += size
			}
			return []float64{d.Count, deleted}, err
		},
		breakdown: func(_ context.Context, metric string) (measure.Breakdown, error) {
			d, err := processes.Descriptors(true)
			if metric == "descriptors" {
				return d.Kinds, err
			}
			return d.Deleted, err
		},
	}
}

// dirProbe measures a folder, without the journals in it. One that does not exist
// is empty, but only if it has existed: a misspelt path must not pass.
func dirProbe(name, dir string) Probe {
	bytes := Metric{Name: "dir_bytes:" + name, Unit: Bytes, About: "bytes under " + dir, Limits: Limits{MinGrowth: 64 * kib}, DrawsOn: "disk_free:" + name}
	var existed bool
	return funcProbe{
		metrics: []Metric{bytes, {Name: "dir_files:" + name, About: "files under " + dir, Limits: fewMore}},
		sample: func(ctx context.Context) ([]float64, error) {
			var total, files float64
			err := measure.Walk(ctx, dir, func(path string, size int64) {
				if !isJournal(path) {
					total, files = total+float64(size), files+1
				}
			})
			if existed = existed || err == nil; existed && errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
			return []float64{total, files}, err
		},
		breakdown: func(ctx context.Context, metric string) (measure.Breakdown, error) {
			return measure.ByPath(ctx, dir, func(path string, size int64) float64 {
				switch {
				case isJournal(path):
					return 0
				case metric == bytes.Name:
					return float64(size)
				}
				return 1
			})
		},
	}
}

// reserve is how much of a resource a run leaves alone: 5%, up to a gibibyte,
// and less where there is little to begin with.
func reserve(total, free float64) float64 { return min(total/20, gib, free/2) }

// A roomProbe measures the bytes that are left of something. It is cheap enough for a [sentry].
type roomProbe struct{ Probe }

func diskProbe(name, dir string) Probe {
	total, free, _ := measure.Disk(dir) // the samples report any error
	return roomProbe{single(
		Metric{Name: "disk_free:" + name, Unit: Bytes, About: "free space on the disk of " + dir, Guard: true, Limits: Limits{Reserve: reserve(total, free)}},
		func(context.Context) (float64, error) {
			_, free, err := measure.Disk(dir)
			return free, err
		}, nil)}
}

func memoryProbe(group *cgroup.Group) Probe {
	m, _ := group.Memory() // the samples report any error
	return roomProbe{funcProbe{
		metrics: []Metric{
			{Name: "working_set", Unit: Bytes, About: "memory that the cgroup uses, without the file cache", Guard: true},
			{
				Name: memoryAvailable, Unit: Bytes, About: fmt.Sprintf("memory left under a limit of %s", Bytes.Format(float64(m.Limit))),
				Guard: true, Limits: Limits{Reserve: reserve(float64(m.Limit), float64(m.Available))},
			},
		},
		sample: func(context.Context) ([]float64, error) {
			m, err := group.Memory()
			return []float64{float64(m.WorkingSet), float64(m.Available)}, err
		},
	}}
}

// gpuProbe is unsupported until the driver lists one of the processes: in a container it never does.
func gpuProbe(processes *measure.Processes) Probe {
	figure := func(byPID map[int]float64) measure.Figure {
		return func(p proctree.Process) (float64, error) { return byPID[p.PID], nil }
	}
	var listed bool
	return single(
		Metric{Name: "gpu_memory", Unit: Bytes, About: "GPU memory", Limits: Limits{MinGrowth: 16 * mib, MinShare: 0.02}, DrawsOn: "gpu_free"},
		func(ctx context.Context) (float64, error) {
			byPID, err := measure.GPUByPID(ctx)
			if err != nil {
				return 0, err
			}
			total, err := processes.Sum(figure(byPID))
			if listed = listed || total > 0; !listed {
				return 0, errors.ErrUnsupported
			}
			return total, err
		},
		func(ctx context.Context) (measure.Breakdown, error) {
			byPID, err := measure.GPUByPID(ctx)
			if err != nil {
				return nil, err
			}
			return processes.Split(figure(byPID))
		})
}

// gpuFreeProbe has no reserve, since frameworks take all of a device on purpose.
func gpuFreeProbe() Probe {
	return single(Metric{Name: "gpu_free", Unit: Bytes, About: "free memory of the fullest GPU", Guard: true}, measure.GPUFree, nil)
}
