package main

import (
	"bytes"
	"fmt"
	"html"

	"github.com/dustin/go-humanize"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
)

// The chart's measures, in pixels.
const (
	columns     = 3
	panelWidth  = 280
	longestBar  = 190
	barPitch    = 18
	titleHeight = 26
	margin      = 16
)

// These keep their contrast on white and on a dark page, so the chart needs no background.
const ink = "#768390"

var colours = []string{"#2f81f7", "#2aa198", "#d9730d", "#a371f7", "#db61a2", "#8b949e"}

// chart draws a legend, and a panel of bars for each workload. Each panel has its own scale, from zero.
func chart(results []bench.Result) []byte {
	contenders := results[0].Figures
	top := 2*margin + barPitch*rowsFor(len(contenders))
	panelHeight := titleHeight + barPitch*len(contenders) + margin
	width, height := 2*margin+columns*panelWidth, top+panelHeight*rowsFor(len(results))

	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="system-ui, sans-serif" font-size="13" fill="%s">`+"\n<title>Median figures for each workload</title>\n", width, height, ink)
	for i, contender := range contenders {
		bar(&svg, margin+i%columns*panelWidth, margin+i/columns*barPitch, barPitch-4, i, contender.Name)
	}
	for i, result := range results {
		panel(&svg, margin+i%columns*panelWidth, top+i/columns*panelHeight, result)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func rowsFor(n int) int { return (n + columns - 1) / columns }

func panel(svg *bytes.Buffer, x, y int, result bench.Result) {
	unit := string(result.Unit)
	if result.Unit == bench.Latency {
		unit += ", less is better"
	}
	fmt.Fprintf(svg, `<text x="%d" y="%d"><tspan font-weight="bold">%s</tspan> (%s)</text>`+"\n", x, y+titleHeight-8, result.Workload, unit)
	most := 0.0
	for _, figure := range result.Figures {
		most = max(most, figure.Median)
	}
	for i, figure := range result.Figures {
		label := humanize.Comma(int64(figure.Median + 0.5))
		if figure.Median < 100 {
			label = fmt.Sprintf("%.1f", figure.Median)
		}
		bar(svg, x, y+titleHeight+i*barPitch, max(int(longestBar*figure.Median/most), 1), i, label)
	}
}

func bar(svg *bytes.Buffer, x, y, length, contender int, label string) {
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" rx="2" fill="%s"/><text x="%d" y="%d">%s</text>`+"\n",
		x, y, length, barPitch-4, colours[contender%len(colours)], x+length+6, y+barPitch-6, html.EscapeString(label))
}
