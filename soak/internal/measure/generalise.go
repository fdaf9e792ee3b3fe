package measure

import (
	"path"
	"regexp"
	"strings"
)

// generalise puts many like names under one pattern, so that a thousand temporary
// files are one cause and not a thousand small ones.
func generalise(parts Breakdown) Breakdown {
	digits := regexp.MustCompile(`[0-9]+`)
	parts = gather(parts, 4, func(name string) string { return digits.ReplaceAllString(name, "*") })
	for _, pattern := range []func(string) string{
		func(name string) string { return path.Join(path.Dir(name), "*"+path.Ext(name)) }, // random names
		func(name string) string { return path.Join(path.Dir(name), "*") },
		func(name string) string { return path.Join(path.Dir(path.Dir(name)), "*", path.Base(name)) }, // random folders
	} {
		parts = gather(parts, 8, func(name string) string {
			if !strings.HasPrefix(name, "/") {
				return name
			}
			return pattern(name)
		})
	}
	return parts
}

// gather sums the names that share a pattern, where there are more than many.
// One that holds a quarter of its pattern's total keeps its name.
func gather(parts Breakdown, many int, pattern func(string) string) Breakdown {
	patterns, counts, totals := make(map[string]string, len(parts)), map[string]int{}, Breakdown{}
	for name, value := range parts {
		p := pattern(name)
		patterns[name] = p
		counts[p]++
		totals[p] += value
	}
	gathered := Breakdown{}
	for name, value := range parts {
		if p := patterns[name]; counts[p] > many && value <= totals[p]/4 {
			name = p
		}
		gathered[name] += value
	}
	return gathered
}
