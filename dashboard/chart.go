package dashboard

import (
	"math"
	"time"

	"github.com/quern-queue/quern/admin"
)

// chart is bars in a box of 100 by 100, which the page stretches.
type chart struct {
	Title, Class string
	Total, Top   string // the figure for the whole period, and the value at the top of the box
	From         time.Time
	Bars         []bar
}

type bar struct {
	X, Y, Width, Height float64
	Start               time.Time
	Value               string
}

func charts(periods []admin.Period) []chart {
	var completed, errors int64
	var seconds float64
	for _, p := range periods {
		completed, errors, seconds = completed+p.Completed, errors+p.Errors, seconds+p.MeanSeconds*float64(p.Completed+p.Errors)
	}
	whole := func(value float64) string { return number(int64(value)) }
	return []chart{
		newChart("Completed", "completed", number(completed), periods, whole, func(p admin.Period) float64 { return float64(p.Completed) }),
		newChart("Failed attempts", "failed", number(errors), periods, whole, func(p admin.Period) float64 { return float64(p.Errors) }),
		newChart("Mean run time", "processing", duration(seconds/float64(max(completed+errors, 1))), periods, duration,
			func(p admin.Period) float64 { return p.MeanSeconds }),
	}
}

func newChart(title, class, total string, periods []admin.Period, format func(float64) string, value func(admin.Period) float64) chart {
	top := 0.0
	for _, p := range periods {
		top = max(top, value(p))
	}
	c := chart{Title: title, Class: class, Total: total, Top: format(top), From: periods[0].Start}
	round, width := func(x float64) float64 { return math.Round(x*100) / 100 }, 100/float64(len(periods))
	for i, p := range periods {
		if value(p) > 0 {
			height := max(100*value(p)/top, 2)
			c.Bars = append(c.Bars, bar{round(float64(i) * width), round(100 - height), round(width * 0.8), round(height), p.Start, format(value(p))})
		}
	}
	return c
}
