//go:build !purego

package resample

import "golang.org/x/sys/cpu"

var avx2Kernels = kernels{blendAVX2, transposeAVX2}

func fastestKernels() *kernels {
	if cpu.X86.HasAVX2 {
		return &avx2Kernels
	}
	return &plainKernels
}

//go:noescape
func blendAVX2(dst, src []byte, stride, width int, starts []int32, weights []uint32, taps int)

//go:noescape
func transposeAVX2(dst, src []byte, width, height int)
