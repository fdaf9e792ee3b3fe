package stats

import "time"

// Waits times a loop that waits for one item after another. The zero value is a
// loop that has not begun.
type Waits struct {
	began        time.Time // zero once the loop has ended
	elapsed      time.Duration
	items        int64
	first, total time.Duration
	later        Histogram
}

// Begin starts a loop afresh.
func (w *Waits) Begin() { *w = Waits{began: time.Now()} }

// Add counts the wait for an item. That for the first runs from Begin, whatever waited says.
func (w *Waits) Add(waited time.Duration) {
	if w.items++; w.items == 1 {
		waited = time.Since(w.began)
		w.first = waited
	} else {
		w.later.Add(waited)
	}
	w.total += waited
}

// End stops the clock.
func (w *Waits) End() { w.elapsed, w.began = time.Since(w.began), time.Time{} }

// Times returns how long the loop has run, and how much of that it waited for
// the first item and for all. Until an item comes, all of it is waiting.
func (w *Waits) Times() (elapsed, first, total time.Duration) {
	if elapsed = w.elapsed; !w.began.IsZero() {
		elapsed = time.Since(w.began)
	}
	if w.items == 0 {
		return elapsed, 0, elapsed
	}
	return elapsed, w.first, w.total
}

// Percentiles describes the waits after the first, as a [Histogram] does.
func (w *Waits) Percentiles() (p50, p90, p99, most time.Duration) {
	return w.later.Percentile(50), w.later.Percentile(90), w.later.Percentile(99), w.later.Percentile(100)
}
