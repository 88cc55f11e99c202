spec:
  disruption:
    budgets:
      - {nodes: "10%"} # the default, which a list would otherwise replace
      - {nodes: "0", reasons: [Drifted]}
