package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// The chart's layout, in pixels, and its colours.
const (
	chartWidth, plotLeft, plotRight = 900, 370, 810
	plotTop, rowHeight              = 78, 24

	ink, faint, colourMet, colourMissed = "#1f2328", "#d8dee4", "#0969da", "#bc4c00"
)

// chart draws each ratio that has a target as a bar from 1x, on a logarithmic scale.
func chart(all []line) string {
	lines := slices.DeleteFunc(slices.Clone(all), func(l line) bool { return l.times == 0 || l.ratio() <= 0 })
	low, high := -1.0, 1.0 // Powers of two.
	for _, l := range lines {
		low, high = min(low, math.Floor(math.Log2(l.ratio()))), max(high, math.Ceil(math.Log2(max(l.ratio(), l.times))))
	}
	x := func(ratio float64) float64 { return plotLeft + (plotRight-plotLeft)*(math.Log2(ratio)-low)/(high-low) }
	bottom := float64(plotTop + rowHeight*len(lines))

	var svg strings.Builder
	rect := func(x, y, width, height float64, colour string) {
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, width, height, colour)
	}
	text := func(x, y float64, attrs, content string) {
		fmt.Fprintf(&svg, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attrs, html.EscapeString(content))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" font-family="sans-serif" font-size="13" fill="%s">`+"\n", chartWidth, bottom+36, ink)
	rect(0, 0, chartWidth, bottom+36, "#fff")
	text(16, 28, `font-size="16" font-weight="bold"`, "Spanloom against the OpenTelemetry SDK, the Collector and Jaeger")
	text(16, 50, "", "How many times less CPU, time, memory or disk it needs. Left of 1x, the peer wins. A black mark is the target.")
	for power := low; power <= high; power++ {
		ratio := math.Exp2(power)
		rect(x(ratio)-0.5, plotTop-6, 1, bottom-plotTop+8, faint)
		text(x(ratio), bottom+20, `text-anchor="middle"`, fmt.Sprintf("%gx", ratio))
	}
	for i, l := range lines {
		y, colour, label := float64(plotTop+rowHeight*i), colourMet, times(l.ratio())
		if !l.met() {
			colour, label = colourMissed, label+", short"
		}
		from, to := x(min(l.ratio(), 1)), x(max(l.ratio(), 1))
		text(plotLeft-12, y+14, `text-anchor="end"`, l.measure)
		rect(from, y+2, to-from, 15, colour)
		rect(x(l.times)-1, y-1, 2, 21, ink)
		text(max(to, x(l.times))+6, y+14, "", label)
	}
	return svg.String() + "</svg>\n"
}
