package lab

import (
	"context"
	"os"
	"path/filepath"
)

// Workers is the group that StartDockerFleet makes.
const Workers = "workers"

// StartDockerFleet runs the CNI, and shop/web with 3 replicas of which 2 must stay, on a group of Docker nodes.
func (c *Cluster) StartDockerFleet(ctx context.Context, size int) error {
	err := c.CreateGroup(ctx, Group{Name: Workers, Size: int32(size), Image: Docker, Tags: map[string]string{NeedsCNITag: "true"}})
	for _, manifest := range []string{CNI, Workload("web", 3, 2)} {
		if err == nil {
			err = c.Apply(ctx, manifest)
		}
		if err == nil {
			err = c.Settle(ctx, size)
		}
	}
	return err
}

// Example returns the main.tf of a folder under examples.
func Example(name string) (string, error) {
	content, err := os.ReadFile(filepath.Join(Root(), "examples", name, "main.tf"))
	return string(content), err
}
