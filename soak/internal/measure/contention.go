package measure

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// Contention follows how long this process's threads wait for a CPU to run on. The zero value is ready.
type Contention struct {
	ran, waited time.Duration
	at          time.Time
}

// Share estimates how much of the time since its last call would have been saved had no thread waited.
// The first call has nothing to go on, nor has any where the kernel keeps no such figures.
func (c *Contention) Share() (float64, error) {
	before := *c
	*c = Contention{at: time.Now()}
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
	return float64(waited) / float64(max(c.at.Sub(before.at), ran+waited)), nil
}
