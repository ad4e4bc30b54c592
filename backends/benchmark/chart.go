//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math"
)

const (
	panelWidth, panelHeight = 220.0, 220.0
	leftMargin, topMargin   = 70.0, 40.0
)

var colours = map[string]string{"nftables": "#0072b2", "iptables-nft": "#d55e00", "iptables-legacy": "#009e73"}

// panel plots one figure against the number of Services, both on log scales.
type panel struct {
	*bytes.Buffer
	figure
	left, least, most float64
}

// chart draws the first series.
func chart(tables []table) []byte {
	var svg bytes.Buffer
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" width="930" height="340" font-family="sans-serif" font-size="12">` + "\n")
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	const mebibyte = 1 << 20
	for i, p := range []panel{{figure: start, least: 0.01, most: 1000}, {figure: change, least: 1e-4, most: 10}, {figure: steadyMemory, least: 10 * mebibyte, most: 1000 * mebibyte}} {
		p.Buffer, p.left = &svg, leftMargin+float64(i)*(panelWidth+leftMargin+15)
		p.axes()
		for _, peer := range series[0][0].peers() {
			p.plot(peer, tables)
		}
	}
	for i, peer := range series[0][0].peers() {
		x, y := leftMargin+float64(i)*140, topMargin+panelHeight+62
		fmt.Fprintf(&svg, `<path d="M%.0f %.0fh22" %s/><text x="%.0f" y="%.0f" font-size="11">%s</text>`+"\n", x-40, y, stroke(peer), x-14, y+4, peer)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func stroke(p peer) string {
	return fmt.Sprintf(`fill="none" stroke="%s" stroke-width="2" stroke-dasharray="%s"`, colours[p.backend()], map[bool]string{true: "5 3", false: "none"}[p.upstream])
}

func (p panel) x(services int) float64 {
	first, last := float64(series[0][0].services), float64(series[0][len(series[0])-1].services)
	return p.left + panelWidth*math.Log(float64(services)/first)/math.Log(last/first)
}

func (p panel) y(value float64) float64 {
	return topMargin + panelHeight*math.Log(p.most/value)/math.Log(p.most/p.least)
}

func (p panel) text(x, y float64, anchor, text string) {
	fmt.Fprintf(p.Buffer, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, text)
}

func (p panel) axes() {
	p.text(p.left+panelWidth/2, topMargin-18, "middle", rows[p.figure].title)
	for value := p.least; value < 2*p.most; value *= 10 {
		fmt.Fprintf(p.Buffer, `<path d="M%.0f %.0fh%.0f" stroke="#ddd"/>`+"\n", p.left, p.y(value), panelWidth)
		p.text(p.left-8, p.y(value)+4, "end", rows[p.figure].format(value*1.0001)) // or 0.001 may print as 1000 µs
	}
	for _, s := range series[0] {
		if s.algorithm == "" {
			p.text(p.x(s.services), topMargin+panelHeight+18, "middle", fmt.Sprint(s.services))
		}
	}
	p.text(p.left+panelWidth/2, topMargin+panelHeight+36, "middle", "Services of 5 endpoints")
}

func (p panel) plot(peer peer, tables []table) {
	points := ""
	for _, t := range tables {
		for _, r := range t.results {
			if value := r.figures[p.figure]; r.peer == peer && value > 0 && !r.exceeds[p.figure] && t.shape.algorithm == "" {
				x, y := p.x(t.shape.services), p.y(value)
				points += fmt.Sprintf("%.1f,%.1f ", x, y)
				fmt.Fprintf(p.Buffer, `<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`+"\n", x, y, colours[peer.backend()])
			}
		}
	}
	fmt.Fprintf(p.Buffer, `<polyline points="%s" %s/>`+"\n", points, stroke(peer))
}
