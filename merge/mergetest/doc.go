// Package mergetest has fakes for testing code that merges. They touch no disk,
// and work under [testing/synctest].
//
//	in := mergetest.NewInput(1, 2, 3, 4)
//	in.Break(2, errPreempted)
//	opts := merge.Options{Store: new(mergetest.Store), Checkpoint: "sum"}
//
// An [Input] stands in for a cluster job, with items that fail, stall or break
// off. A [Store] holds checkpoints and spill files in memory.
package mergetest
