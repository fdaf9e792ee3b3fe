package main

import (
	"fmt"
	"io"
	"testing"
)

func BenchmarkSimulation(b *testing.B) {
	for _, groups := range []int{1000, 3000, 10000} {
		b.Run(fmt.Sprint("groups=", groups), func(b *testing.B) {
			for b.Loop() {
				if status := program.Exec(b.Context(), []string{"-groups", fmt.Sprint(groups)}, io.Discard, b.Output()); status != 0 {
					b.Fatal("exit status", status)
				}
			}
		})
	}
}
