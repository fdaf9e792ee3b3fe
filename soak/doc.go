// Package soak runs a program for a long time, decides whether anything that it
// uses keeps growing, and says what is growing.
//
//	report, err := soak.Run(ctx, func(ctx context.Context, epoch int) error {
//		return train(ctx, epoch)
//	}, soak.Options{Iterations: 50, Dirs: []string{spill}})
//	fmt.Print(report)
//	if err != nil {
//		log.Fatal(err) // soak: failed: train: heap is growing by 1.2 GiB an hour ...
//	}
//
// [Run] soaks a function in this process; [Watch] and [WatchCommand] soak any
// process tree, in any language. Package soaktest does it in a test, and package
// htmlreport draws the result.
//
// # Words
//
// A subject is what is soaked, and an iteration is one call of its function. A
// [Probe] takes samples of one or more metrics, and the samples of a metric are
// a [Series]. A sample that could not be taken leaves a gap.
//
// The floor of a series is its lowest level over each short stretch: what is not
// given back. [Judge] looks at the floor of the second half of a run, and gives
// a [Verdict]. Warm-up, a sawtooth, a spike, a single step and a cache that fills
// and stops all pass; a leak under any of them does not. A guard is a series of the
// whole machine, which can end a run at a limit but is never called growing.
//
// A [Report] is plain data about one or more subjects. A journal holds a run's
// samples on disk as they are taken, so that a run can be read after it was
// killed, or go on after a restart.
package soak
