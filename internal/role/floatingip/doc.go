// Package floatingip is the role that gives the active member's host some addresses.
package floatingip
