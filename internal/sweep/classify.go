package sweep

import (
	"cmp"
	"slices"
	"strings"
)

const (
	noFingerprint = "it has no Kubernetes controller's fingerprint"
	noLink        = "nothing ties it to the cluster"
)

// Classify judges every resource of a scan. It is the cluster's only with the VPC, a
// controller's fingerprint and an exact link to the cluster, and nothing that says otherwise.
// What goes by itself, or by Terraform's hand, gets no finding.
func Classify(inventory Inventory, scope Scope) Findings {
	c := classifier{Scope: scope, Inventory: inventory, byID: map[string]Resource{}, doomed: map[string]Finding{}, users: map[string][]Resource{}}
	for _, r := range inventory.Resources {
		c.byID[r.ID] = r
		if r.Kind == Interface {
			for _, group := range r.Groups {
				c.users[group] = append(c.users[group], r)
			}
		}
	}
	var findings Findings
	// Each round needs the verdicts of the one before.
	for _, round := range [][]Kind{{Instance, LoadBalancer, ClassicLoadBalancer, SecurityGroup}, {Interface, TargetGroup, Rule}} {
		for _, r := range inventory.Resources {
			if !slices.Contains(round, r.Kind) || r.VPC != scope.VPC {
				continue
			}
			if finding := c.judge(r); finding.Verdict != "" {
				findings = append(findings, finding)
				if finding.Verdict != Foreign {
					c.doomed[r.ID] = finding
				}
			}
		}
	}
	for i := range findings {
		c.relate(&findings[i])
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), cmp.Compare(a.ID, b.ID))
	})
	return findings.Where(scope.covers)
}

func (s Scope) covers(f Finding) bool {
	return f.Verdict == Foreign ||
		f.Part&s.Parts != 0 && (f.Orphan || !s.OrphansOnly) && (s.Only == nil || slices.Contains(s.Only, f.instance))
}

type classifier struct {
	Scope
	Inventory
	byID   map[string]Resource
	doomed map[string]Finding
	// users are the interfaces in each security group.
	users map[string][]Resource
}

func foreign(r Resource, why string) Finding {
	return Finding{Resource: r, Verdict: Foreign, Evidence: why}
}

func (c classifier) judge(r Resource) Finding {
	switch r.Kind {
	case Interface:
		return c.judgeInterface(r)
	case Rule:
		return c.judgeRule(r)
	}
	finding := c.byTags(r)
	switch ours := finding.Verdict != Foreign; {
	case r.Kind == Instance && (!ours || r.State == "terminated"), // a foreign instance shows as its interfaces
		r.Kind == TargetGroup && !ours,
		r.Kind == SecurityGroup && (r.Name == "default" || !ours && c.isOwnGroup(r.ID)):
		return Finding{}
	case !ours:
	case finding.Part == LoadBalancers && slices.Contains(c.SecurityGroups, r.ID):
		return Finding{} // whatever its tags say, the configuration holds it
	case r.Kind == Instance && r.State == "shutting-down":
		finding.Verdict, finding.waitsFor = Await, []string{"EC2 to terminate it"}
	case finding.Part == ClusterGroup && c.ClusterExists:
		finding.Verdict, finding.waitsFor = Await, []string{"EKS to delete the cluster"}
	case r.Protection != "":
		finding.Verdict = Protected
	case r.Kind == TargetGroup:
		return c.judgeTargetGroup(finding)
	}
	return finding
}

func (c classifier) byTags(r Resource) Finding {
	by, part := maker(r)
	switch claim := c.claimOn(r.Tags); {
	case claim.veto != "":
		return foreign(r, "it has the "+claim.veto)
	case by == "":
		return foreign(r, noFingerprint)
	case claim.link == "":
		return foreign(r, noLink)
	case r.Manager != "":
		return foreign(r, r.Manager+" manages it")
	default:
		return Finding{Resource: r, Verdict: Delete, Part: part, Evidence: "made by " + by + "; " + claim.link, instance: r.ID}
	}
}

func (c classifier) judgeTargetGroup(finding Finding) Finding {
	for _, id := range finding.Balancers {
		balancer, exists := c.byID[id]
		if _, doomed := c.doomed[id]; exists && !doomed {
			return foreign(finding.Resource, balancer.String()+", which is not the cluster's, forwards to it")
		}
		if exists {
			finding.waitsFor = append(finding.waitsFor, balancer.String())
		}
	}
	return finding
}

// isOwnGroup reports a security group that no other cluster shares.
func (c classifier) isOwnGroup(id string) bool {
	claim := c.claimOn(c.byID[id].Tags)
	return claim.veto == "" && (claim.link != "" || slices.Contains(c.SecurityGroups, id))
}

func (c classifier) isOwnInstance(id string) bool {
	return slices.Contains(c.Nodes, id) || c.claimOn(c.byID[id].Tags).proves()
}

// judgeRule takes a rule only for the sake of the group that it refers to, and only from
// a group that the cluster's controllers edit.
func (c classifier) judgeRule(rule Resource) Finding {
	target, doomed := c.doomed[rule.RefersTo]
	_, inDoomed := c.doomed[rule.Parent]
	editable := inDoomed || slices.Contains(c.SecurityGroups, rule.Parent) || c.claimOn(c.byID[rule.Parent].Tags).mentioned ||
		strings.HasPrefix(rule.Description, "elbv2.k8s.aws/targetGroupBinding=") ||
		slices.ContainsFunc(c.users[rule.Parent], func(eni Resource) bool { return c.isOwnInstance(eni.Attachment.Instance) })
	switch {
	case rule.Parent == rule.RefersTo, !doomed && (editable || !c.isOwnGroup(rule.RefersTo)):
		return Finding{}
	case !editable:
		return foreign(rule, "its group is not the cluster's")
	}
	// It stays for as long as it lets traffic through.
	return Finding{
		Resource: rule, Verdict: Delete, Part: target.Part, Evidence: "refers to the cluster's " + target.String(),
		waitsFor: slices.Concat(target.waitsFor, c.describe(c.users[target.ID])),
	}
}

// relate notes what holds a doomed security group, and which of the cluster's groups a foreign resource holds.
func (c classifier) relate(finding *Finding) {
	switch {
	case finding.Verdict == Foreign:
		for _, group := range append(slices.Clone(finding.Groups), finding.RefersTo) {
			if c.isOwnGroup(group) {
				finding.Blocks = append(finding.Blocks, group)
			}
		}
	case finding.Kind == SecurityGroup:
		holders := slices.Clone(c.users[finding.ID])
		for _, r := range c.Resources {
			if r.RefersTo == finding.ID && r.Parent != finding.ID {
				holders = append(holders, r)
			}
		}
		finding.waitsFor = append(finding.waitsFor, c.describe(holders)...)
	}
}

func (c classifier) describe(holders []Resource) []string {
	var names []string
	for _, holder := range holders {
		if _, doomed := c.doomed[holder.ID]; doomed || holder.Manager != "" {
			names = append(names, holder.String())
		} else {
			names = append(names, holder.String()+", which is not the sweep's to delete")
		}
	}
	return names
}
