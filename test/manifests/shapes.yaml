# DaemonSets in the shapes that vendors ship.
---
# No socket, no updateStrategy, no affinity, and a host port.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: overlay, namespace: kube-system}
spec:
  selector: {matchLabels: {name: overlay}}
  template:
    metadata: {labels: {name: overlay}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists, effect: NoSchedule}]
      containers:
        - {name: agent, image: "example.com/overlay:1", ports: [{containerPort: 6783}]}
---
# Directories above the socket, and no tolerations.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: metrics, namespace: monitoring}
spec:
  selector: {matchLabels: {name: metrics}}
  template:
    metadata: {labels: {name: metrics}}
    spec:
      containers:
        - name: agent
          image: example.com/metrics:1
          volumeMounts: [{name: run, mountPath: /host/run}, {name: root, mountPath: /rootfs}]
      volumes:
        - {name: run, hostPath: {path: /var/run}}
        - {name: root, hostPath: {path: /}}
---
# A socket under /run, a selector of expressions, two affinity terms, and an anti-affinity of its own.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: policy, namespace: kube-system}
spec:
  selector:
    matchExpressions: [{key: name, operator: In, values: [policy]}]
  updateStrategy: {type: OnDelete}
  template:
    metadata: {labels: {name: policy}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
              - matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {labelSelector: {matchLabels: {name: policy}}, topologyKey: kubernetes.io/hostname}
      containers:
        - name: agent
          image: example.com/policy:1
          ports: [{containerPort: 9099}]
          volumeMounts: [{name: cri, mountPath: /var/run/cri.sock}]
      volumes:
        - {name: cri, hostPath: {path: /run/dockershim.sock}}
---
# A socket and no affinity at all.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: images, namespace: monitoring}
spec:
  selector: {matchLabels: {name: images}}
  template:
    metadata: {labels: {name: images}}
    spec:
      containers:
        - {name: agent, image: "example.com/images:1", volumeMounts: [{name: cri, mountPath: /cri.sock}]}
      volumes:
        - {name: cri, hostPath: {path: /var/run/dockershim.sock, type: Socket}}
