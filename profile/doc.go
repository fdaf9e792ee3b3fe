// Package profile records every worker of a distributed program, for each query
// or for a whole suite, and never loses a profile silently.
//
// In each worker:
//
//	agent, err := profile.Start(ctx, dir, worker, profile.CPU(), profile.Heap())
//
// In the driver:
//
//	session, err := profile.Open(ctx, dir, profile.Options{Workers: 4})
//
// and then, for each query:
//
//	capture, err := session.Capture(ctx, "q17", runQuery)
//
// A recorder starts and stops one kind of profile. An agent runs the recorders
// of one worker; workers are numbered from 0. A session directs the agents from
// the driver, through files in a directory that they all share. A capture is
// one period of recording: a folder with a file for each worker and kind, the
// merged pprof profiles, and a manifest that also says what is missing, and why.
//
// [Record] profiles one process with no agent or session, and a [Flight] keeps
// the last seconds of the execution trace for when something goes wrong. Package
// [github.com/millrace/millrace/profile/profiletest] has fakes.
package profile
