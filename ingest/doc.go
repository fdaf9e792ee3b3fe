// Package ingest turns a dataset into shuffled batches, on many cores and in
// bounded memory, and can stop and go on in mid-epoch.
//
//	photos, err := imagefolder.Open(ctx, os.DirFS(dir), imagefolder.Options{})
//	loader, err := ingest.NewLoader(photos, vision.Batches(vision.Train(224), vision.Options{}), ingest.Options{
//		BatchSize: 32, Shuffle: true, Seed: 1, Rank: rank, Ranks: 16,
//	})
//	for batch, err := range loader.Epoch(ctx, epoch) {
//		if err != nil {
//			return err
//		}
//		step(batch.Data.Pixels, batch.Data.Labels)
//		batch.Release()
//	}
//	fmt.Println(loader.Stats()) // the rate, the waits and the bottleneck
//
// # Words
//
// A [Source] is a dataset in one format. It is a list of parts (files, shards or
// row groups), each a sequence of records. The packages imagefolder, parquet,
// tfrecord, webdataset and mds have one each, recordfile makes one for files of
// your own, and ingesttest has one in memory.
//
// A [Batcher] builds batches from records: [Slices] for any type, package vision
// for images, and [Map] to put a function of yours before either. The loader's
// workers are the goroutines that call it.
//
// An epoch is one pass over the dataset. It is shared among ranks, which are
// [Loader] values with the same options that need never talk to each other. The
// consumer is the loop over [Loader.Epoch]. Package remote puts it on another node.
//
// # Guarantees
//
//   - Each record comes once in an epoch, across the ranks. Every rank gets the
//     same number of batches, of which the last may be short or empty.
//   - The batches depend on the data, the seed, the epoch and the options that
//     say so, and never on the workers, the budget or timing.
//   - A [State] resumes without replaying: with the same batches on the same
//     ranks, and with the remaining records on any others.
//   - Memory stays within Options.Budget, however slow the consumer is.
//   - A bad record stops the epoch with its part and position, unless
//     Options.Drop allows it. Nothing is left out unreported.
package ingest
