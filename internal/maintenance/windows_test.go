package maintenance_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/maintenance"
)

func window(t *testing.T, line string, duration time.Duration, zoneName string) maintenance.Window {
	start, err := maintenance.ParseStart(line)
	require.NoError(t, err)
	zone, err := maintenance.ParseZone(zoneName)
	require.NoError(t, err)
	return maintenance.Window{Start: start, Duration: duration, Zone: zone}
}

// Berlin's clocks go from 02:00 to 03:00 on 28 March 2027, and from 03:00 to 02:00 on 31 October. Santiago's skip midnight on 5 September.
func TestWhenAWindowIsOpen(t *testing.T) {
	const berlin, open = "Europe/Berlin", "0001-01-01T00:00:00Z"
	for name, test := range map[string]struct {
		line      string
		duration  time.Duration
		zone      string
		now, next string
	}{
		"a second before":             {"0 22 * * MON-THU", 6 * time.Hour, berlin, "2027-01-04T21:59:59+01:00", "2027-01-04T22:00:00+01:00"},
		"at its start":                {"0 22 * * MON-THU", 6 * time.Hour, berlin, "2027-01-04T22:00:00+01:00", open},
		"into a day that it omits":    {"0 22 * * MON-THU", 6 * time.Hour, berlin, "2027-01-08T03:59:59+01:00", open},
		"at its end":                  {"0 22 * * MON-THU", 6 * time.Hour, berlin, "2027-01-08T04:00:00+01:00", "2027-01-11T22:00:00+01:00"},
		"the next is in summer time":  {"0 22 * * MON-THU", 6 * time.Hour, berlin, "2027-03-27T12:00:00Z", "2027-03-29T22:00:00+02:00"},
		"the next is in winter time":  {"0 22 * * MON-THU", 6 * time.Hour, berlin, "2027-10-30T12:00:00Z", "2027-11-01T22:00:00+01:00"},
		"six hours in a short night":  {"0 22 * * SAT", 6 * time.Hour, berlin, "2027-03-28T04:59:00+02:00", open},
		"six hours in a long night":   {"0 22 * * SAT", 6 * time.Hour, berlin, "2027-10-31T03:00:00+01:00", "2027-11-06T22:00:00+01:00"},
		"a skipped time is not lost":  {"30 2 * * SUN", time.Hour, berlin, "2027-03-28T01:00:00+01:00", "2027-03-28T03:00:00+02:00"},
		"and lasts as long":           {"30 2 * * SUN", time.Hour, berlin, "2027-03-28T03:59:00+02:00", open},
		"a repeated time opens first": {"30 2 * * SUN", 20 * time.Minute, berlin, "2027-10-31T02:00:00+02:00", "2027-10-31T02:30:00+02:00"},
		"and not again":               {"30 2 * * SUN", 20 * time.Minute, berlin, "2027-10-31T02:35:00+01:00", "2027-11-07T02:30:00+01:00"},
		"every hour means both":       {"30 * * * *", 20 * time.Minute, berlin, "2027-10-31T02:35:00+01:00", open},
		"a skipped midnight":          {"@weekly", time.Hour, "America/Santiago", "2027-09-04T12:00:00Z", "2027-09-05T01:00:00-03:00"},
		"a change of half an hour":    {"15 2 * * *", time.Hour, "Australia/Lord_Howe", "2027-10-03T01:00:00+10:30", "2027-10-03T02:30:00+11:00"},
		"as people type it":           {" 0  22 * * mon-Thu\r\n", time.Hour, " utc\n", "2027-01-04T12:00:00Z", "2027-01-04T22:00:00Z"},
		"eight years away":            {"0 0 29 2 *", time.Hour, "UTC", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00Z"},
	} {
		now, err := time.Parse(time.RFC3339, test.now)
		require.NoError(t, err)
		next := maintenance.Windows{window(t, test.line, test.duration, test.zone)}.NextOpening(now)
		require.Equal(t, test.next, next.Format(time.RFC3339), name)
	}
}

func TestADailyWindowOpensOnceEachDayOfTheYear(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata"} {
		for _, line := range []string{"0 0 * * *", "30 1 * * *", "0 2 * * *", "30 2 * * *", "0 3 * * *", "30 23 * * *"} {
			w := window(t, line, time.Minute, zone)
			now := time.Date(2026, time.December, 31, 23, 59, 0, 0, w.Zone)
			for day := 1; day <= 365; day++ {
				next := maintenance.Windows{w}.NextOpening(now)
				require.Equal(t, day, next.YearDay(), "%s in %s after %s", line, zone, now)
				require.Zero(t, maintenance.Windows{w}.NextOpening(next))
				now = next.Add(time.Minute)
			}
		}
	}
}

func TestSeveralWindows(t *testing.T) {
	windows := maintenance.Windows{window(t, "0 22 * * *", time.Hour, "UTC"), window(t, "0 22 * * *", time.Hour, "Asia/Tokyo")}
	noon := time.Date(2027, time.May, 1, 12, 0, 0, 0, time.UTC)
	require.Equal(t, "2027-05-01T22:00:00+09:00", windows.NextOpening(noon).Format(time.RFC3339))
	require.Zero(t, windows.NextOpening(noon.Add(time.Hour)))
	require.Zero(t, maintenance.Windows{}.NextOpening(noon))
}

func TestBadLinesAndZonesNameTheirCause(t *testing.T) {
	for line, want := range map[string]string{
		"": "empty", "0 22 * *": "expected exactly 5 fields", "0 0 22 * * *": "expected exactly 5 fields", "0 24 * * *": "above maximum (23)",
		"0 0 30 2 *": "no such day", "@every 1h": "no fixed times", "TZ=UTC": "move that to time_zone", "CRON_TZ=UTC 0 0 * * *": "time_zone",
	} {
		_, err := maintenance.ParseStart(line)
		require.ErrorContains(t, err, want, line)
	}
	for _, zone := range []string{"", "Local", "Berlin", "+02:00", "../etc/passwd"} {
		_, err := maintenance.ParseZone(zone)
		require.ErrorContains(t, err, "is not a time zone", zone)
	}
}
