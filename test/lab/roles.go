package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GrantRoles gives the Planner and the Applier the very roles that ship in examples/permissions.
func (p *ControlPlane) GrantRoles(ctx context.Context) error {
	return p.grantRolesIn(ctx, Permissions())
}

// Permissions is the folder of the roles and policies that ship.
func Permissions() string { return filepath.Join(Root(), "examples", "permissions") }

// FirstPermissions is the folder of those that shipped with the first release.
func FirstPermissions() string {
	return filepath.Join(Root(), "test", "compat", "testdata", "0.1.0", "permissions")
}

// GrantPolicies leaves the provider with only the IAM policies in dir, until the next Reset.
func (c *Cluster) GrantPolicies(dir string) error {
	return c.AWS.Policies.Allow(filepath.Join(dir, "iam-plan.json"), filepath.Join(dir, "iam-apply.json"))
}

// ReplaceRoles leaves the Planner and the Applier with only the roles in dir, until the next GrantRoles.
func (p *ControlPlane) ReplaceRoles(ctx context.Context, dir string) error {
	rbac := p.API.RbacV1()
	clusterWide, err := rbac.ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	namespaced, err := rbac.RoleBindings(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, binding := range clusterWide.Items {
		if slices.ContainsFunc(binding.Subjects, isProviderUser) {
			err = errors.Join(err, rbac.ClusterRoleBindings().Delete(ctx, binding.Name, metav1.DeleteOptions{}))
		}
	}
	for _, binding := range namespaced.Items {
		if slices.ContainsFunc(binding.Subjects, isProviderUser) {
			err = errors.Join(err, rbac.RoleBindings(binding.Namespace).Delete(ctx, binding.Name, metav1.DeleteOptions{}))
		}
	}
	return errors.Join(err, p.grantRolesIn(ctx, dir))
}

func isProviderUser(subject rbacv1.Subject) bool {
	return subject.Kind == rbacv1.UserKind && (User(subject.Name) == Planner || User(subject.Name) == Applier)
}

func (p *ControlPlane) grantRolesIn(ctx context.Context, dir string) error {
	files, err := filepath.Glob(filepath.Join(dir, "rbac-*.yaml"))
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
