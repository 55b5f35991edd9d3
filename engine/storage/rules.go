package storage

import "context"

// Rules are the settings of a whole bucket that its service does not show in [Object.Lock] and [Object.Expires].
type Rules struct {
	// Locks means that the bucket protects new objects from deletion.
	Locks bool
	// Expires reports whether the service may delete a listed object by itself. It is nil if no rule can.
	Expires func(Object) bool
}

// RuleReader is a [Store] whose bucket can have [Rules].
type RuleReader interface {
	// Rules may need a permission that no other request does.
	Rules(ctx context.Context) (Rules, error)
}
