package answer

import (
	"math/rand/v2"
	"slices"
)

// Percentiles are exact, by nearest rank, over Count values.
type Percentiles[T ~int32 | ~int64] struct {
	Count int `json:"count"`
	P50   T   `json:"p50"`
	P95   T   `json:"p95"`
	P99   T   `json:"p99"`
	Max   T   `json:"max"`
}

// percentiles reorders values. It selects rather than sorts, so that it takes linear time.
func percentiles[T ~int32 | ~int64](values []T) Percentiles[T] {
	if len(values) == 0 {
		return Percentiles[T]{}
	}
	from := 0 // Nothing before it is larger than what follows.
	at := func(percent int) T {
		rank := (len(values)*percent+99)/100 - 1
		value := nth(values[from:], rank-from)
		from = rank
		return value
	}
	return Percentiles[T]{len(values), at(50), at(95), at(99), at(100)}
}

// nth moves to index n the value that a sort would, with none larger before it and none smaller after.
func nth[T ~int32 | ~int64](values []T, n int) T {
	for len(values) > 16 {
		pivot, low, high := values[rand.N(len(values))], 0, len(values)-1
		for low <= high {
			for values[low] < pivot {
				low++
			}
			for values[high] > pivot {
				high--
			}
			if low <= high {
				values[low], values[high] = values[high], values[low]
				low, high = low+1, high-1
			}
		}
		switch {
		case n <= high:
			values = values[:high+1]
		case n >= low:
			values, n = values[low:], n-low
		default:
			return pivot
		}
	}
	slices.Sort(values)
	return values[n]
}
