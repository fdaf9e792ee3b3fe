package soak

import (
	"cmp"
	"slices"
)

const (
	maxCauses = 5
	maxParts  = 100 // of a breakdown, so that remembering it is not growth
)

// A lookout remembers a metric's last few breakdowns. They are taken each time the
// run has grown by half, so the oldest is from about a third of the way through:
// after warm-up, however long the run turns out to be.
type lookout struct{ earlier [][]Cause }

// compare returns what has grown since the oldest breakdown, and remembers this one.
func (l *lookout) compare(breakdown map[string]float64) []Cause {
	var causes []Cause
	if len(l.earlier) > 0 {
		oldest := l.earlier[0]
		before := map[string]float64{}
		for _, part := range oldest {
			before[part.Name] = part.Growth
		}
		var forgotten float64 // the most that a part which was left out can have been
		if len(oldest) == maxParts {
			forgotten = oldest[maxParts-1].Growth
		}
		growth := map[string]float64{}
		for name, value := range breakdown {
			growth[name] = value - cmp.Or(before[name], forgotten)
		}
		causes = largest(growth, maxCauses)
		causes = slices.DeleteFunc(causes, func(c Cause) bool { return c.Growth < causes[0].Growth/20 })
	}
	l.earlier = append(l.earlier, largest(breakdown, maxParts))
	if len(l.earlier) > 3 {
		l.earlier = slices.Delete(l.earlier, 0, 1)
	}
	return causes
}

// largest returns the n largest parts above zero.
func largest(parts map[string]float64, n int) []Cause {
	var sorted []Cause
	for name, value := range parts {
		if value > 0 && finite(value) {
			sorted = append(sorted, Cause{Name: name, Growth: value})
		}
	}
	slices.SortFunc(sorted, func(a, b Cause) int { return cmp.Or(cmp.Compare(b.Growth, a.Growth), cmp.Compare(a.Name, b.Name)) })
	return slices.Clone(sorted[:min(n, len(sorted))])
}
