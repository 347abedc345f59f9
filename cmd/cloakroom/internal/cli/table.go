package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

// maxColumnWidth keeps one long cell from pushing every row's later columns off the screen.
const maxColumnWidth = 60

// A Table is rows of text in aligned columns. The zero Table has no heading.
type Table struct {
	rows   [][]string
	headed bool
}

// NewTable returns a table with a heading.
func NewTable(columns ...string) Table { return Table{rows: [][]string{columns}, headed: true} }

// Add appends a row. Each cell is formatted as by fmt.Sprint and escaped; an empty one shows as "-".
func (t *Table) Add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Escape(fmt.Sprint(cell))
		if row[i] == "" {
			row[i] = "-"
		}
	}
	t.rows = append(t.rows, row)
}

// Write prints the table. text/tabwriter would do, but it takes every letter to be one cell wide.
func (t Table) Write(w io.Writer) error {
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], min(uniseg.StringWidth(cell), maxColumnWidth))
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range t.rows {
		for i, cell := range row {
			if i < len(row)-1 {
				cell += strings.Repeat(" ", max(widths[i]-uniseg.StringWidth(cell), 0)+2)
			}
			_, _ = out.WriteString(cell) // Flush reports any error.
		}
		_ = out.WriteByte('\n')
	}
	return out.Flush()
}
