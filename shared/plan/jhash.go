package plan

import (
	"encoding/binary"
	"math/bits"
)

// jhash is Bob Jenkins' public-domain hash lookup3, scaled to a number below modulus as nftables scales it.
// The key's length must be a multiple of four, and not zero.
func jhash(key []byte, seed, modulus uint32) uint32 {
	start := 0xdeadbeef + uint32(len(key)) + seed
	v := [3]uint32{start, start, start}
	for {
		for i := 0; i < len(v) && len(key) > 0; i, key = i+1, key[4:] {
			v[i] += binary.LittleEndian.Uint32(key)
		}
		if len(key) == 0 {
			break
		}
		for i, by := range [...]int{4, 6, 8, 16, 19, 4} {
			x, y, z := &v[i%3], &v[(i+1)%3], &v[(i+2)%3]
			*x = (*x - *z) ^ bits.RotateLeft32(*z, by)
			*z += *y
		}
	}
	for i, by := range [...]int{14, 11, 25, 16, 4, 14, 24} {
		x, y := &v[(i+2)%3], &v[(i+1)%3]
		*x = (*x ^ *y) - bits.RotateLeft32(*y, by)
	}
	return uint32(uint64(v[2]) * uint64(modulus) >> 32)
}
