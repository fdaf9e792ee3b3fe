package resample

import (
	"testing"

	"github.com/millrace/millrace/ingest/internal/guard"
)

// NewPlainResizer returns a resizer that uses no assembly.
func NewPlainResizer() *Resizer { return &Resizer{kernels: &plainKernels} }

// NewGuardedResizer returns a resizer whose buffers end at an unreadable page,
// and are exactly as long as those that model last used.
func NewGuardedResizer(tb testing.TB, model *Resizer) *Resizer {
	tb.Helper()
	return &Resizer{
		rows: guard.Copy(tb, model.rows), columns: guard.Copy(tb, model.columns),
		turned: guard.Copy(tb, model.turned), padded: guard.Copy(tb, model.padded),
	}
}
