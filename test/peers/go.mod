module github.com/spanloom/spanloom/test/peers

go 1.26.0

require github.com/spanloom/spanloom v0.0.0

replace github.com/spanloom/spanloom => ../..
