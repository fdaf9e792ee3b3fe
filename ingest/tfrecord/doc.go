// Package tfrecord reads and writes TensorFlow's TFRecord files, and the tf.train.Example messages that they usually
// hold.
//
//	records, err := tfrecord.Open(ctx, os.DirFS(dir), tfrecord.Options{Path: "train-*"})
//	for example, err := range ingest.Records(ctx, records) {
//		label, err := example.Feature("label").Int64()
//	}
//
// A record is a length and a payload, each with a checksum, and both are always verified. Each file is a part. Gzip
// and zlib compression are told by content. An [Example] is a payload as it stands, and a [Feature] is one named list
// in it; neither copies or allocates, and a payload that is no Example does no harm until a feature is asked for.
package tfrecord
