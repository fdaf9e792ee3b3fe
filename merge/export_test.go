package merge

// Disk is the default store, for the suite that it shares with the fake.
var Disk Store = disk{}
