// Package placement decides which node runs what, or says why none can.
//
//	pool, err := placement.NewPool(nodes)
//	assignments, err := pool.Place(placement.Request{Roles: []placement.Role{
//		{Name: "trainer", Count: 16, Resources: placement.Resources{GPU: 1}},
//		{Name: "loader", Count: 4, Resources: placement.Resources{CPU: 16}},
//	}})
//	pool.Release(assignments...)
//
// A node is a machine, with resources and labels. A request is one or more
// roles, each a number of members that need the same; its members are placed
// all at once or not at all. An assignment is one member's node and GPUs. A
// [Pool] keeps account of what is free, and a [Queue] decides who goes next
// when there is not room for all.
//
// The package starts nothing, and uses no clock and no randomness: the same
// calls always give the same answers.
package placement
