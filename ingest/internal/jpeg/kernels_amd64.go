//go:build !purego

package jpeg

import "golang.org/x/sys/cpu"

var avx2Kernels = kernels{unstuffAVX2, skipBMI2, decodeBMI2, idctAVX2}

func fastestKernels() *kernels {
	if cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 {
		return &avx2Kernels
	}
	return &plainKernels
}

//go:noescape
func unstuffAVX2(dst, src []byte) (read, written int)

//go:noescape
func skipBMI2(m *machine, data []byte) int

//go:noescape
func decodeBMI2(m *machine, data []byte) int

//go:noescape
func idctAVX2(dst []byte, row, stride int, blocks []block, step int, quant *block)
