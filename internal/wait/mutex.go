package wait

import "sync"

// Mutex is for a lock that is held across requests. Unlike one on a sync.Mutex, a wait on it lets synctest's clock advance.
type Mutex struct {
	once sync.Once
	held chan struct{}
}

// Lock implements sync.Locker.
func (m *Mutex) Lock() {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock implements sync.Locker.
func (m *Mutex) Unlock() { <-m.held }

// Once is sync.OnceValues for a function that makes requests.
func Once[T any](get func() (T, error)) func() (T, error) {
	var mu Mutex
	once := sync.OnceValues(get)
	return func() (T, error) {
		mu.Lock()
		defer mu.Unlock()
		return once()
	}
}
