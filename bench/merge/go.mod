module github.com/millrace/millrace/bench/merge

go 1.26.0

require (
	github.com/destel/rill v0.9.0
	github.com/millrace/millrace v0.0.0
)

require (
	github.com/dustin/go-humanize v1.1.0 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/millrace/millrace => ../..
