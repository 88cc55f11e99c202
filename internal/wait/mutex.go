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
