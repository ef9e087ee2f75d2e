package sqlite

// seen is a split-block Bloom filter of the trace ids in the store. It tells a
// new trace, which nearly every result is, without reading the database. It
// takes 3 to 6 bytes a turn, and errs for fewer than one new trace in 5,000.
type seen struct {
	blocks [][8]uint32
	room   int64 // How many more ids fit before it errs more often.
}

func newSeen(capacity int64) seen {
	const bitsEach, blockBits = 24, 256
	return seen{blocks: make([][8]uint32, capacity*bitsEach/blockBits+1), room: capacity}
}

// add reports whether k may have been added before.
func (s *seen) add(k key) bool {
	block := &s.blocks[uint64(k)%uint64(len(s.blocks))]
	bits := uint64(k) * 0x9e3779b97f4a7c15
	var missing uint32
	for i := range block {
		bit := uint32(1) << (bits >> 59)
		missing |= bit &^ block[i]
		block[i] |= bit
		bits <<= 5
	}
	if missing != 0 {
		s.room--
	}
	return missing == 0
}
