package fleet

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSharesAreEvenAndEveryoneAgrees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-z]{1,6}`), 1, 20, rapid.ID).Draw(t, "members")
		partitions := rapid.IntRange(1, 64).Draw(t, "partitions")
		owners, shares := assign(members, partitions), map[string]int{}
		for _, owner := range owners {
			shares[owner]++
		}
		for _, m := range members {
			if least := partitions / len(members); shares[m] < least || shares[m] > least+1 || shares[""] > 0 {
				t.Fatalf("shares are %v", shares)
			}
		}
		if other := assign(rapid.Permutation(members).Draw(t, "order"), partitions); !slices.Equal(owners, other) {
			t.Fatalf("one sees %v, and another %v", owners, other)
		}
	})
}

func TestFewPartitionsMoveWhenAMemberJoins(t *testing.T) {
	const fleets, partitions = 200, 16
	moved := 0
	for i := range fleets {
		members := []string{fmt.Sprint("a", i), fmt.Sprint("b", i), fmt.Sprint("c", i), fmt.Sprint("d", i)}
		before, after := assign(members[:3], partitions), assign(members, partitions)
		for p := range partitions {
			if before[p] != after[p] {
				moved++
			}
		}
	}
	if moved > 6*fleets { // Four must, and twelve would by chance.
		t.Errorf("%.1f of %d partitions move", float64(moved)/fleets, partitions)
	}
}
