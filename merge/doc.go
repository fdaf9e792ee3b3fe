// Package merge combines any amount of results in bounded memory.
//
//	total, err := merge.MapReduce(ctx, merge.Range(0, 1_000_000), square, add, merge.Options{})
//
// An input is a numbered sequence of items: a slice, a range, an iterator, or
// the results of a cluster job. A merge is one call of [Map], [MapUnordered],
// [Fold], [Reduce], [MapReduce], [Sorted], [SortedSeqs] or [Concat]. A chunk is
// a stretch of items that is handled as one. The budget is the memory that a
// merge may use: when it is full the producers pause, and what cannot wait is
// spilled to disk. A checkpoint is a file from which a killed merge goes on.
//
// A result depends on the input alone, bit for bit: never on the number of
// workers, the chunk size, the budget, timing, or how often the merge was
// killed. A nil error means that it covers every item. Anything less comes only
// inside a [*PartialError].
//
// Spills and checkpoints store values exactly. A type can be stored if it is made
// of numbers, strings, slices, arrays, maps, pointers and structs with exported
// fields, or has MarshalBinary and UnmarshalBinary methods.
//
// Package [github.com/millrace/millrace/merge/mergetest] has an input with
// faults and a store in memory, for tests.
package merge
