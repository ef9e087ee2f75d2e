// Package report is the answer to an import. It stands apart so that the
// traces program, which runs on every hook, does not link the parsers and gRPC.
package report

// Import says what an import read.
type Import struct {
	Files    int       `json:"files"`
	Events   int       `json:"events"`
	Bad      int       `json:"bad"`      // Records that were refused, in whole or in part.
	Problems []Problem `json:"problems"` // The first of those.

	IgnoredHooks []string `json:"ignored_hooks,omitzero"` // The first names of hooks that no event stands for.
}

// Problem is why a record was refused.
type Problem struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Cause string `json:"cause"`
}
