tag: "1"
updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}]
