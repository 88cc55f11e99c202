package sweep

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// attachWindow is how long the VPC CNI's own sweeper spares a new interface, which is detached for a moment.
const attachWindow = 5 * time.Minute

func (c classifier) judgeInterface(eni Resource) Finding {
	by, instance := interfaceMaker(eni)
	attachment := eni.Attachment
	switch {
	case eni.Manager != "" && (strings.HasPrefix(eni.Description, "ELB ") || eni.Description == "Amazon EKS "+c.Cluster),
		by == "" && attachment.DeleteOnTermination && c.isOwnInstance(attachment.Instance):
		return Finding{}
	case eni.Manager != "":
		return foreign(eni, eni.Manager+" manages it")
	case by == "" || attachment.Primary:
		return foreign(eni, noFingerprint)
	case eni.Tags[noManageTag] == "true":
		return foreign(eni, "it has the tag "+noManageTag)
	case attachment.Instance != "" && instance != "" && attachment.Instance != instance:
		return foreign(eni, "someone moved it to instance "+attachment.Instance)
	}
	instance = cmp.Or(instance, attachment.Instance)
	link, doubt := c.linkOf(eni, instance)
	if doubt != "" {
		return foreign(eni, doubt)
	}
	finding := Finding{Resource: eni, Part: Interfaces, Evidence: "made by " + by + "; " + link, Orphan: c.isGone(instance), instance: instance}
	if finding.Orphan {
		finding.Evidence += "; its instance is gone"
	}
	switch {
	case eni.State == "available":
		finding.Verdict = Delete
	case finding.Orphan, eni.State == "detaching", c.AwaitBranches && eni.Description == branchDescription:
		finding.Verdict, finding.waitsFor = Await, []string{"AWS to release it"}
	case attachment.ID != "" && !attachment.DeleteOnTermination:
		finding.Verdict = DeleteOnTermination
	}
	return finding
}

// linkOf ties an interface to the cluster by its own tag or, as the stock CNI sets none, by its instance or its groups.
func (c classifier) linkOf(eni Resource, instance string) (link, doubt string) {
	own, ofInstance := c.claimOn(eni.Tags), c.claimOn(c.byID[instance].Tags)
	switch {
	case own.veto != "":
		return "", "it has the " + own.veto
	case slices.Contains(c.Nodes, instance):
		return "instance " + instance + " is a node of the cluster", ""
	case ofInstance.veto != "":
		return "", "its instance has the " + ofInstance.veto
	case own.link != "":
		return own.link, ""
	case ofInstance.link != "":
		return "its instance has the " + ofInstance.link, ""
	}
	for _, group := range eni.Groups {
		if claim := c.claimOn(c.byID[group].Tags); claim.veto != "" {
			return "", "its security group " + group + " has the " + claim.veto
		}
		if c.isOwnGroup(group) {
			link = "in the cluster's security group " + group
		}
	}
	created, _ := time.Parse(time.RFC3339, eni.Tags[createdAtTag])
	switch {
	case link == "":
		return "", noLink
	case eni.State == "available" && !c.isGone(instance) && time.Since(created) < attachWindow:
		return "", "it is new, and instance " + instance + ", which may not be the cluster's, could be about to attach it"
	}
	return link, ""
}

func (c classifier) isGone(instance string) bool {
	state := c.byID[instance].State
	return instance != "" && (state == "" || state == "shutting-down" || state == "terminated")
}
