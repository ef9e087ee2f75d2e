package fleet

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// assign returns the member that should own each partition. It is rendezvous
// hashing with a cap, so shares differ by at most one, few partitions move when
// a member comes or goes, and everyone who knows the same members agrees.
func assign(members []string, partitions int) []string {
	type bid struct {
		member    string
		partition int
		score     uint64
	}
	bids := make([]bid, 0, len(members)*partitions)
	for _, m := range members {
		for p := range partitions {
			bids = append(bids, bid{m, p, xxhash.Sum64String(m + "/" + strconv.Itoa(p))})
		}
	}
	slices.SortFunc(bids, func(a, b bid) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.member, b.member)) })

	share, spare := partitions/len(members), partitions%len(members)
	owners, load := make([]string, partitions), map[string]int{}
	for _, b := range bids {
		if owners[b.partition] != "" || load[b.member] > share || load[b.member] == share && spare == 0 {
			continue
		}
		if load[b.member] == share {
			spare--
		}
		owners[b.partition] = b.member
		load[b.member]++
	}
	return owners
}
