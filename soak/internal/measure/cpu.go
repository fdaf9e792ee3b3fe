package measure

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
)

// CPUTime returns how long this process's threads have run.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Contention follows how long this process's threads wait for a CPU to run on, and
// how long any other process that it waits for would. The zero value is ready.
type Contention struct {
	ran, waited time.Duration
	at          time.Time
	cpus        int // of the machine
}

// Share estimates how much of the time since its last call would have been saved had no thread waited.
// The first call has nothing to go on, nor has any where the kernel keeps no such figures.
func (c *Contention) Share() (float64, error) {
	before := *c
	*c = Contention{at: time.Now(), cpus: c.cpus}
	if c.cpus == 0 {
		c.cpus, _ = cpu.Counts(true) // without it, only this process's waits count
	}
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		line, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/schedstat")
		var ran, waited time.Duration
		if _, err := fmt.Sscan(string(line), &ran, &waited); err == nil {
			c.ran, c.waited = c.ran+ran, c.waited+waited
		}
	}
	ran, waited := c.ran-before.ran, c.waited-before.waited
	if before.at.IsZero() || ran <= 0 || waited < 0 { // a thread that ends takes its totals with it
		return 0, errors.ErrUnsupported
	}
	// Where threads run side by side, their waits overlap.
	return max(float64(waited)/float64(max(c.at.Sub(before.at), ran+waited)), c.queued()), nil
}

// queued is the share of the machine's runnable threads that have no CPU just now.
func (c *Contention) queued() float64 {
	line, _ := os.ReadFile("/proc/loadavg")
	var average float64
	var runnable int
	if _, err := fmt.Sscanf(string(line), "%f %f %f %d/", &average, &average, &average, &runnable); err != nil || c.cpus == 0 || runnable <= c.cpus {
		return 0
	}
	return 1 - float64(c.cpus)/float64(runnable)
}
