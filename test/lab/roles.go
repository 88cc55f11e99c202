package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// GrantRoles gives the Planner and the Applier the very roles that ship in examples/permissions.
func (p *ControlPlane) GrantRoles(ctx context.Context) error {
	files, err := filepath.Glob(filepath.Join(Root(), "examples", "permissions", "rbac-*.yaml"))
	if err != nil {
		return err
	}
	for _, file := range files {
		manifest, err := os.ReadFile(file)
		if err == nil {
			err = p.Apply(ctx, string(manifest))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}
