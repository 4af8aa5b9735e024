// Package floatingip is the role that gives the active member's host some addresses.
//
// They are put on a tun device, which the kernel removes when its one open file is closed.
// That file is held by the keeper, a process that the guard starts, and that therefore dies
// with the term whatever else is frozen or dead. The keeper also sends all that baton says to
// neighbours, so nothing is said after the term. The member does what takes privilege.
package floatingip

// KeeperArgument is the first argument that makes the binary a keeper, or the step that starts one.
const KeeperArgument = "address-keeper"
