package overview

import "github.com/prometheus/client_golang/prometheus"

func byPipeline(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"pipeline"}, nil)
}

var (
	lateDates    = byPipeline("idem_late_dates", "Dates that are not published, and should be by now.")
	failedDates  = byPipeline("idem_failed_dates", "Dates that need a run, and whose last run failed.")
	staleDates   = byPipeline("idem_stale_dates", "Published dates whose input or definition has changed, here or upstream.")
	damagedDates = byPipeline("idem_damaged_dates", "Dates whose data is not what was published.")
	lookSuccess  = byPipeline("idem_status_success", "1 if the last look at the pipeline's dates succeeded, and 0 if it failed or hangs.")
	lookTime     = byPipeline("idem_status_timestamp_seconds", "When the look began that the counts of dates are from.")
)

// Describe implements prometheus.Collector.
func (w *Watcher) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{lateDates, failedDates, staleDates, damagedDates, lookSuccess, lookTime} {
		out <- desc
	}
}

// Collect implements prometheus.Collector. While looks fail, the counts are those of
// the last that succeeded, so that an outage resolves no alert.
func (w *Watcher) Collect(out chan<- prometheus.Metric) {
	for _, p := range w.current(scrapePace).Pipelines {
		gauge := func(desc *prometheus.Desc, value int) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), p.Name)
		}
		if p.Trouble != "" {
			gauge(lookSuccess, 0)
		} else if !p.Looked.IsZero() {
			gauge(lookSuccess, 1)
		}
		if !p.Looked.IsZero() {
			gauge(lookTime, int(p.Looked.Unix()))
			gauge(lateDates, p.Counts.Late)
			gauge(failedDates, p.Counts.Failed)
			gauge(staleDates, p.Counts.Stale)
			gauge(damagedDates, p.Counts.Damaged)
		}
	}
}
