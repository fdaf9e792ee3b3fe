// Package cluster runs work on many processes, and finishes it through preemption, lack of memory and a dead driver.
package cluster
