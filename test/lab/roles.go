package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Permissions is the folder of the roles and policies that ship.
func Permissions() string { return filepath.Join(Root(), "examples", "permissions") }

// GrantPolicies gives the provider the very IAM policies that ship.
func (c *Cluster) GrantPolicies() error {
	return c.AWS.Policies.Allow(filepath.Join(Permissions(), "iam-plan.json"), filepath.Join(Permissions(), "iam-apply.json"))
}

// GrantRoles gives the Planner and the Applier the very roles that ship in examples/permissions.
func (p *ControlPlane) GrantRoles(ctx context.Context) error {
	files, err := filepath.Glob(filepath.Join(Permissions(), "rbac-*.yaml"))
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
