//go:build !purego

package colour

import "golang.org/x/sys/cpu"

var avx2Kernels = kernels{upsampleAVX2, fromYCbCrAVX2, interleaveAVX2, normalizeAVX2}

func fastestKernels() *kernels {
	if cpu.X86.HasAVX2 {
		return &avx2Kernels
	}
	return &plainKernels
}

//go:noescape
func upsampleAVX2(dst, near, far []byte)

//go:noescape
func fromYCbCrAVX2(red, green, blue, y, cb, cr []byte)

//go:noescape
func interleaveAVX2(dst, planes []byte, n int)

//go:noescape
func normalizeAVX2(dst []float32, src []byte, s *Scaling)
