// Package mergejob tests a cluster job as the input of a merge. It is here
// because the two packages do not import each other.
package mergejob
