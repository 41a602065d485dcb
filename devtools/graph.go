package devtools

import (
	"fmt"

	"github.com/deputy/deputy/agents/executor"
)

// The measures of a graph, in pixels.
const (
	nodeWidth, nodeHeight = 200, 74
	gapAcross, gapDown    = 16, 38
	graphMargin           = 24

	maxGraphSteps = 200
)

// graph draws steps in rows, each below all that it depends on. It is empty if there are too many to take in.
type graph struct {
	Width, Height         int
	NodeWidth, NodeHeight int
	Nodes                 []node
	Edges                 []mark
}

type node struct {
	executor.Step
	X, Y int
}

func newGraph(steps []executor.Step) graph {
	if len(steps) > maxGraphSteps {
		return graph{}
	}
	index := map[string]int{}
	for i, step := range steps {
		index[step.ID] = i
	}
	rows := rowsOf(steps, index)
	sizes, widest := map[int]int{}, 0
	for _, row := range rows {
		sizes[row]++
		widest = max(widest, sizes[row])
	}
	const across, down = nodeWidth + gapAcross, nodeHeight + gapDown
	g := graph{Width: widest*across - gapAcross + 2*graphMargin, NodeWidth: nodeWidth, NodeHeight: nodeHeight}
	placed := map[int]int{}
	for i, row := range rows {
		n := node{steps[i], graphMargin + (widest-sizes[row])*across/2 + placed[row]*across, graphMargin + row*down}
		placed[row]++
		g.Nodes, g.Height = append(g.Nodes, n), max(g.Height, n.Y+nodeHeight+graphMargin)
	}
	for _, to := range g.Nodes {
		for _, id := range to.DependsOn {
			if from, known := index[id]; known {
				g.Edges = append(g.Edges, edge(g.Nodes[from], to))
			}
		}
	}
	return g
}

// rowsOf gives each step the length of the longest chain that leads to it.
func rowsOf(steps []executor.Step, index map[string]int) []int {
	rows := make([]int, len(steps))
	for moved, pass := true, 0; moved && pass < len(steps); pass++ {
		moved = false
		for i, step := range steps {
			for _, id := range step.DependsOn {
				if above, known := index[id]; known && rows[i] <= rows[above] {
					rows[i], moved = rows[above]+1, true
				}
			}
		}
	}
	return rows
}

// edge is an arrow. One that passes other rows runs down beside its source, so as not to seem to end at them.
func edge(from, to node) mark {
	const half = gapDown / 2
	x, y, endX, endY := from.X+nodeWidth/2, from.Y+nodeHeight, to.X+nodeWidth/2, to.Y-2
	path := fmt.Sprintf("M%d %d", x, y)
	if endY-y > gapDown {
		side := from.X - gapAcross/2
		path += fmt.Sprintf("C%d %d %d %d %d %dV%d", x, y+half, side, y+half/2, side, y+gapDown, to.Y-gapDown)
		x, y = side, to.Y-gapDown
	}
	path += fmt.Sprintf("C%d %d %d %d %d %dV%dm-4-5l4 5 4-5", x, y+half, endX, y+half/2, endX, endY-6, endY)
	return mark{Class: tone(from.Status), Path: path}
}
