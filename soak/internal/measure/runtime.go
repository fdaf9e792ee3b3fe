// Package measure reads the figures behind soak's own probes, and the breakdowns
// that explain them. A figure that a platform lacks is [errors.ErrUnsupported].
package measure

import (
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// A Breakdown splits a figure by where it comes from.
type Breakdown = map[string]float64

// GoroutinesByStack counts the goroutines that stand at each place.
func GoroutinesByStack() Breakdown {
	counts := map[runtime.StackRecord]float64{}
	for _, r := range profile(runtime.GoroutineProfile) {
		counts[r]++
	}
	stacks, namer := Breakdown{}, newNamer()
	for r, n := range counts {
		if name := namer.name(r.Stack()); name != "" {
			stacks[name] += n
		}
	}
	return stacks
}

// profile calls one of the runtime's functions that say how much room they need.
func profile[T any](read func([]T) (int, bool)) []T {
	var records []T
	for {
		n, ok := read(records)
		if ok {
			return records[:n]
		}
		records = make([]T, n+n/8+16)
	}
}

const (
	module     = "github.com/millrace/millrace/"
	mostFrames = 5
)

// A namer puts a stack in one line.
type namer struct{ mainModule string }

func newNamer() namer {
	if info, ok := debug.ReadBuildInfo(); ok {
		return namer{mainModule: info.Main.Path}
	}
	return namer{}
}

// name gives the innermost frame outside the runtime, then the program's own frames
// that led there, or else the outermost. It returns "" for a stack of the sampler's.
func (n namer) name(stack []uintptr) string {
	var parts []string
	var outermost string
	var reachedProgram bool
	frames := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		switch {
		case hasPrefix(f.Function, module+"soak.", module+"soak/internal/"):
			if !reachedProgram {
				return ""
			}
			more = false
		case !hasPrefix(f.Function, "runtime.", "internal/"):
			outermost = fmt.Sprintf("%s (%s:%d)", path.Base(f.Function), path.Base(f.File), f.Line)
			own := !n.standard(f.Function) && !hasPrefix(f.Function, module+"internal/", "github.com/shirou/gopsutil/")
			if len(parts) == 0 || own && len(parts) < mostFrames {
				parts = append(parts, outermost)
			}
			reachedProgram = reachedProgram || own
		}
	}
	if !reachedProgram && len(parts) > 0 && parts[0] != outermost {
		parts = append(parts, outermost)
	}
	return strings.Join(parts, " < ")
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// standard says whether a function is in the standard library, whose import paths start without a dot.
func (n namer) standard(function string) bool {
	first, _, nested := strings.Cut(function, "/")
	if !nested {
		first, _, _ = strings.Cut(first, ".")
	}
	main, _, _ := strings.Cut(n.mainModule, "/")
	return !strings.Contains(first, ".") && first != "main" && strings.TrimSuffix(first, "_test") != main
}
