//go:build !amd64 || purego

package resample

func fastestKernels() *kernels { return &plainKernels }
