package winkernel

import (
	"context"
	"iter"
	"maps"
	"slices"
)

type set[T comparable] map[T]struct{}

func (s set[T]) add(item T) { s[item] = struct{}{} }

func (s set[T]) has(item T) bool {
	_, found := s[item]
	return found
}

func (s set[T]) addAll(items iter.Seq[T]) {
	for item := range items {
		s.add(item)
	}
}

// drain handles the items in order, and then those that this has added.
func drain[T comparable](ctx context.Context, s set[T], order func(a, b T) int, handle func(T) error) error {
	for len(s) > 0 {
		for _, item := range slices.SortedFunc(maps.Keys(s), order) {
			if err := ctx.Err(); err != nil {
				return err
			}
			delete(s, item)
			if err := handle(item); err != nil {
				return err
			}
		}
	}
	return nil
}
