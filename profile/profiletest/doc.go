// Package profiletest has fakes for testing code that profiles. They touch no
// disk, start no profiler, and work under [testing/synctest].
//
//	fleet := profiletest.NewFleet(t, 4)
//	session, err := profile.Open(ctx, fleet.Dir, profile.Options{Workers: 4})
//
// A [Fleet] is workers whose agents are real, in a directory in memory, and can
// be killed and restarted. A [Recorder] writes the profile that it is told to,
// or fails as it is told to. [TestRecorder] is the suite that every recorder passes.
package profiletest
