package wire_test

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tinylib/msgp/msgp"
	"pgregory.net/rapid"

	"github.com/spanloom/spanloom/internal/testkit/seeded"
	"github.com/spanloom/spanloom/internal/wire"
)

func TestMain(m *testing.M) { seeded.Main(m) }

type sample struct {
	N        int64
	Text     string
	ID       [8]byte
	Bin      []byte
	On       bool
	Ratio    float64
	Children []sample
	Next     *sample
}

func (s *sample) fields(c *wire.Codec) {
	r := c.Begin()
	wire.Int(c, &s.N)
	c.String(&s.Text)
	c.ID(s.ID[:])
	c.Binary(&s.Bin)
	c.Bool(&s.On)
	c.Float(&s.Ratio)
	c.Packed(1<<20, func(c *wire.Codec) { wire.List(c, &s.Children, 100, (*sample).fields) })
	wire.Optional(c, &s.Next, (*sample).fields)
	c.End(r)
}

func encode(s *sample) []byte {
	c := wire.Writer(nil)
	s.fields(c)
	return c.Bytes()
}

func decode(data []byte) (s sample, err error) {
	c := wire.Reader(data)
	s.fields(c)
	return s, c.Err()
}

func draw(t *rapid.T, depth int) sample {
	s := sample{
		N: rapid.Int64().Draw(t, "n"), Text: rapid.StringN(0, 300, -1).Draw(t, "text"), Bin: rapid.SliceOf(rapid.Byte()).Draw(t, "bin"),
		On: rapid.Bool().Draw(t, "on"), Ratio: rapid.Float64().Draw(t, "ratio"), ID: [8]byte{7: rapid.Byte().Draw(t, "id")},
	}
	for range rapid.IntRange(0, 3*depth).Draw(t, "children") {
		s.Children = append(s.Children, draw(t, depth-1))
	}
	if depth > 0 && rapid.Bool().Draw(t, "next") {
		s.Next = &sample{N: 1}
	}
	return s
}

func TestRecordsComeBackAndArePlainMsgpack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := draw(t, 2)
		data := encode(&want)
		if rest, err := msgp.Skip(data); err != nil || len(rest) > 0 {
			t.Fatalf("the library leaves %d bytes: %v", len(rest), err)
		}
		got, err := decode(data)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		if _, err := decode(data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("a record that was cut short decodes")
		}
	})
}

func TestAReaderSkipsFieldsThatItDoesNotKnow(t *testing.T) {
	c := wire.Reader(encode(&sample{Children: []sample{{N: 1, Text: "new", Next: &sample{N: 9}}, {N: 2, On: true}}}))
	var got []int64
	c.Begin()
	for range 6 {
		c.Raw()
	}
	c.Packed(100, func(c *wire.Codec) {
		wire.List(c, &got, 2, func(n *int64, c *wire.Codec) {
			r := c.Begin()
			wire.Int(c, n)
			c.End(r)
		})
	})
	if !cmp.Equal(got, []int64{1, 2}) || c.Err() != nil {
		t.Fatal(got, c.Err())
	}
}

func TestLengthPrefixesAreNotBelieved(t *testing.T) {
	upToChildren := append([]byte{0x97}, bytes.Repeat([]byte{0xc0}, 6)...)
	for want, data := range map[string][]byte{
		"after decompression is over the limit": msgp.AppendBytes(bytes.Clone(upToChildren), []byte{0xff, 0xff, 0xff, 0xff, 0x07}),
		"too few bytes":                         msgp.AppendArrayHeader(bytes.Clone(upToChildren), math.MaxInt32),
		"over the limit of 100":                 append(msgp.AppendArrayHeader(bytes.Clone(upToChildren), 101), bytes.Repeat([]byte{0xc0}, 101)...),
		"id has 3 bytes":                        {0x93, 0xc0, 0xc0, 0xc4, 3, 1, 2, 3},
	} {
		if _, err := decode(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	c := wire.Reader([]byte{0x91, 3})
	c.Begin()
	if c.Version("thing", 2); c.Err() == nil || c.Err().Error() != "thing has version 3 and this release reads up to 2: upgrade" {
		t.Fatal(c.Err())
	}
}
