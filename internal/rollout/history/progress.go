package history

// MostInFlight is how many nodes a Progress lists.
const MostInFlight = 50

// Progress is what a run publishes on the Lease. Its times are spans, so that no two clocks are compared.
type Progress struct {
	ID         string `json:"id"`
	Who        string `json:"who"`
	Method     string `json:"method"`
	Scope      string `json:"scope,omitempty"`
	RollbackOf string `json:"rollbackOf,omitempty"`
	Done       int    `json:"done"`
	Skipped    int    `json:"skipped,omitempty"`
	Total      int    `json:"total"`
	Seconds    int    `json:"seconds"`
	// SecondsLeft is zero until a node is done, and while one is long overdue.
	SecondsLeft int `json:"secondsLeft,omitempty"`
	// Doing is what the whole run is at, where that is not about one node.
	Doing string `json:"doing,omitempty"`
	// Nodes are those in flight, and Unlisted counts the others.
	Nodes    []InFlight `json:"nodes,omitempty"`
	Unlisted int        `json:"unlisted,omitempty"`
}

// InFlight is one node of a Progress.
type InFlight struct {
	Name        string `json:"name"`
	Replacement string `json:"replacement,omitempty"`
	Step        string `json:"step"`
	Seconds     int    `json:"seconds"`
	// WaitingFor is the first thing that holds up the step, and AlsoWaitingFor counts the others.
	WaitingFor     string `json:"waitingFor,omitempty"`
	AlsoWaitingFor int    `json:"alsoWaitingFor,omitempty"`
}
