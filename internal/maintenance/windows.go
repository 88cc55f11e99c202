// Package maintenance tells whether a maintenance window is open, and when the next one opens.
package maintenance

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"
	_ "time/tzdata" // a runner may have no zone files

	"github.com/robfig/cron/v3"
)

// Window opens at each time of a cron line on the clocks of a zone, and stays open for a length of elapsed time.
type Window struct {
	Start    *cron.SpecSchedule
	Duration time.Duration
	Zone     *time.Location
}

// Windows is open when any of them is, and always when there is none.
type Windows []Window

// ParseStart reads five cron fields, or a name such as @daily.
func ParseStart(text string) (*cron.SpecSchedule, error) {
	line := strings.ToLower(strings.TrimSpace(text))
	if strings.Contains(line, "tz=") {
		return nil, fmt.Errorf("%q names a time zone; move that to time_zone", text)
	}
	parsed, err := cron.ParseStandard(line)
	start, isCalendar := parsed.(*cron.SpecSchedule)
	switch {
	case err != nil:
	case !isCalendar:
		err = errors.New("@every has no fixed times")
	case start.Next(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero():
		err = errors.New("there is no such day")
	}
	if err != nil {
		return nil, fmt.Errorf(`%q is not a cron line of minute, hour, day, month and weekday, such as "0 22 * * MON-THU": %w`, text, err)
	}
	return start, nil
}

// ParseZone reads a name from the IANA database. "Local" is refused, since it differs from one runner to the next.
func ParseZone(text string) (*time.Location, error) {
	name := strings.TrimSpace(text)
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf(`%q is not a time zone; write its IANA name in the exact letter case, as in "Europe/Berlin"`, text)
	}
	return zone, nil
}

// NextOpening is zero while a window is open. Otherwise it is in the zone of the window that opens next.
func (ws Windows) NextOpening(now time.Time) (next time.Time) {
	for _, w := range ws {
		start := w.startAfter(now.Add(-w.Duration))
		if !start.After(now) {
			return time.Time{}
		}
		if next.IsZero() || start.Before(next) {
			next = start
		}
	}
	return next
}

// startAfter treats a change of the clocks as cron daemons do. A time of day that is skipped opens at the change, and one
// that is repeated opens once. A line for every hour just follows the clock.
func (w Window) startAfter(moment time.Time) time.Time {
	const hours = 1<<24 - 1
	if bits.OnesCount64(w.Start.Hour&hours) == 24 {
		return w.next(moment.In(w.Zone))
	}
	for reading := clockReading(moment.In(w.Zone)); ; {
		reading = w.next(reading)
		if start := w.firstShows(reading); start.After(moment) {
			return start
		}
	}
}

// next looks further than the library's five years, since the 29th of February can be eight away.
func (w Window) next(after time.Time) time.Time {
	if next := w.Start.Next(after); !next.IsZero() {
		return next
	}
	return w.Start.Next(after.AddDate(4, 0, 0))
}

// clockReading is what the clock shows, as a time in UTC, where no hour is skipped or repeated.
func clockReading(moment time.Time) time.Time {
	_, offset := moment.Zone()
	return moment.UTC().Add(time.Duration(offset) * time.Second)
}

// firstShows is the first moment at which the zone's clock has reached a reading.
func (w Window) firstShows(reading time.Time) time.Time {
	for from := reading.Add(-24 * time.Hour).In(w.Zone); ; {
		moment := from.Add(max(0, reading.Sub(clockReading(from))))
		_, change := from.ZoneBounds()
		if change.IsZero() || moment.Before(change) {
			return moment
		}
		from = change
	}
}
