terraform show -json plan | jq --null-input --raw-output '
  def previews: select(.type == "kubecycle_rollout_preview");
  input
  | if any(.resource_changes[]? | previews; .change.actions == ["read"]) then error("a preview is read only at apply") else . end
  | [.prior_state.values.root_module | recurse(.child_modules[]?) | .resources[]? | previews]
  | if length == 0 then error("the plan has no preview") else .[].values.blockers[].code end'
