// Package imagefolder reads a tree of image files, labelled by their folders as torchvision's ImageFolder labels them.
//
//	photos, err := imagefolder.Open(ctx, os.DirFS("imagenet/train"), imagefolder.Options{})
//	loader, err := ingest.NewLoader(photos, vision.Batches(vision.Train(224), vision.Options{}), ingest.Options{Shuffle: true})
//
// A class is a folder at the top of the tree, and holds the images at any depth below it. A label is a class's
// position among the classes, sorted by name. Images in a folder without classes are [Unlabelled]. Each file is a part
// of one record, so a folder shuffles fully.
//
// Names that start with a dot are passed over, and so is the __MACOSX folder of a zip file. Symbolic links are
// followed.
package imagefolder
