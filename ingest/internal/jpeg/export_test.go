package jpeg

import (
	"testing"

	"github.com/millrace/millrace/ingest/internal/guard"
)

// NewPlainDecoder returns a decoder that uses no assembly.
func NewPlainDecoder() *Decoder { return &Decoder{kernels: &plainKernels} }

// GuardLike gives d, until the test ends, buffers that end at an unreadable page
// and are exactly as long as those that model last used.
func (d *Decoder) GuardLike(tb testing.TB, model *Decoder) {
	tb.Helper()
	d.stream.bytes = guard.Copy(tb, model.stream.bytes)
	for i, b := range model.buffers {
		d.buffers[i] = buffers{pix: guard.Copy(tb, b.pix), coefs: guard.Copy(tb, b.coefs)}
	}
	tb.Cleanup(func() { d.stream.bytes, d.buffers = nil, [maxComponents]buffers{} })
}
