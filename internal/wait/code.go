package wait

// Code names a kind of Problem in short_snake_case. Logic and tests read it, so it stays the same when the words change.
type Code string

// The codes that logic reads across packages. The rest are written where their Problem is.
const (
	// Interrupted means that the run was cancelled, which says nothing about the cluster.
	Interrupted Code = "interrupted"
	// TimedOut means that a wait or the whole operation reached its limit.
	TimedOut Code = "timed_out"
	// Denied means that Kubernetes or AWS refused the caller or the action.
	Denied Code = "denied"
)
