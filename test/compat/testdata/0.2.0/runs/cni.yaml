apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system, labels: {k8s-app: aws-node}}
spec:
  selector: {matchLabels: {k8s-app: aws-node}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata: {labels: {k8s-app: aws-node}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}]
      initContainers:
      - {name: init, image: "example.com/cni-init:v1.11.4"}
      containers:
      - name: aws-node
        image: example.com/cni:v1.11.4
        env:
        - {name: WARM_ENI_TARGET, value: "1"}
        - {name: MY_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        volumeMounts:
        - {name: cni-net-dir, mountPath: /host/etc/cni/net.d}
        - {name: dockershim, mountPath: /var/run/dockershim.sock}
      volumes:
      - {name: cni-net-dir, hostPath: {path: /etc/cni/net.d}}
      - {name: dockershim, hostPath: {path: /var/run/dockershim.sock}}
