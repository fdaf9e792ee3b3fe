package local

import (
	"fmt"
	"os"

	"github.com/millrace/millrace/cluster"
)

// Signal signals a running process, as somebody outside would.
func (b *Backend) Signal(p cluster.Process, signal os.Signal) error {
	b.memory.mu.Lock()
	defer b.memory.mu.Unlock()
	for _, w := range b.memory.wards {
		if w.run.Process == p {
			return w.process.Signal(signal)
		}
	}
	return fmt.Errorf("%v is not running", p)
}
