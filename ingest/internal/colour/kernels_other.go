//go:build !amd64 || purego

package colour

func fastestKernels() *kernels { return &plainKernels }
