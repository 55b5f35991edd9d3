// Package catalog is being moved here.
package catalog

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive"
)

type Entry = archive.Entry
type KeepPolicy = archive.KeepPolicy
type Kept = archive.Kept
type Pruning = archive.Pruning

var NextCycle = archive.NextCycle

func List(ctx context.Context, a *archive.Archive) ([]Entry, error) { return a.List(ctx) }
func Open(ctx context.Context, a *archive.Archive, ref archive.Ref) (*archive.Backup, error) {
	return a.Open(ctx, ref)
}
func LastCycle(ctx context.Context, a *archive.Archive, id string) (string, error) {
	return a.LastCycle(ctx, id)
}
