// Package guard gives tests of assembly kernels memory that ends at an
// unreadable page, so that one byte too far is a fault and not a quiet success.
package guard

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Copy returns a copy of s, valid until the test ends, whose last element is the
// last before the page. T holds no pointers.
func Copy[T any](tb testing.TB, s []T) []T {
	tb.Helper()
	if len(s) == 0 {
		return nil
	}
	size, page := len(s)*int(unsafe.Sizeof(s[0])), os.Getpagesize()
	end := (size + page - 1) / page * page
	memory, err := unix.Mmap(-1, 0, end+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := unix.Munmap(memory); err != nil {
			tb.Error(err)
		}
	})
	if err := unix.Mprotect(memory[end:], unix.PROT_NONE); err != nil {
		tb.Fatal(err)
	}
	guarded := unsafe.Slice((*T)(unsafe.Pointer(&memory[end-size])), len(s))
	copy(guarded, s)
	return guarded
}
