package devtools

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// chart is stacked bars, or lines, on a canvas of 100 by 100 that the page stretches.
type chart struct {
	Title  string
	Series []series
	Lines  bool
	format func(float64) string

	Period      period
	Top, Middle string // the labels of the axis; empty if there is nothing to draw
	Marks       []mark
	Tips        []mark // a column over each slot, with its values as the label
}

type series struct {
	Name, Class string
	value       func(*tally) float64
}

// mark is an SVG path.
type mark struct{ Class, Path, Label string }

func (c *chart) draw(slots []tally, since time.Time, p period) {
	values, peak := make([][]float64, len(slots)), 0.0
	for i := range slots {
		sum := 0.0
		for _, s := range c.Series {
			value := s.value(&slots[i])
			if values[i] = append(values[i], value); c.Lines {
				sum = 0
			}
			sum += value
			peak = max(peak, sum)
		}
	}
	if c.Period = p; peak <= 0 {
		return
	}
	top, width := roundUp(peak), 100/float64(len(slots))
	c.Top, c.Middle = c.format(top), c.format(top/2)
	paths, dots := make([]strings.Builder, len(c.Series)), make([]strings.Builder, len(c.Series))
	for i, column := range values {
		left, floor := float64(i)*width, 100.0
		label := []string{since.Add(time.Duration(i) * p.slot).UTC().Format("2 Jan 15:04 MST")}
		for k, value := range column {
			label = append(label, c.format(value)+" "+c.Series[k].Name)
			switch height := 100 * value / top; {
			case value == 0:
			case c.Lines:
				pen := "M"
				if i > 0 && values[i-1][k] > 0 {
					pen = "L"
				}
				fmt.Fprintf(&paths[k], "%s%.2f %.2f", pen, left+width/2, 100-height)
				fmt.Fprintf(&dots[k], "M%.2f %.2fh.01", left+width/2, 100-height)
			default:
				paths[k].WriteString(rectangle(left+width*0.14, floor, width*0.72, height))
				floor -= height
			}
		}
		c.Tips = append(c.Tips, mark{Path: rectangle(left, 100, width, 100), Label: strings.Join(label, "\n")})
	}
	for k, s := range c.Series {
		if c.Lines {
			c.Marks = append(c.Marks, mark{Class: "line " + s.Class, Path: paths[k].String()}, mark{Class: "dots " + s.Class, Path: dots[k].String()})
		} else {
			c.Marks = append(c.Marks, mark{Class: "bars " + s.Class, Path: paths[k].String()})
		}
	}
}

func rectangle(left, floor, width, height float64) string {
	return fmt.Sprintf("M%.2f %.2fv%.2fh%.2fv%.2fz", left, floor, -height, width, height)
}

// roundUp returns a round number, whose half is round too, that is at least peak.
func roundUp(peak float64) float64 {
	step := 2 * math.Pow(10, math.Floor(math.Log10(peak)))
	return math.Ceil(peak/step) * step
}
