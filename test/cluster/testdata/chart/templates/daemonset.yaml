apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      k8s-app: {{ .Release.Name }}
  updateStrategy: {{ toJson .Values.updateStrategy }}
  template:
    metadata:
      labels:
        k8s-app: {{ .Release.Name }}
    spec:
      hostNetwork: true
      affinity: {{ toJson .Values.affinity }}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: "example.com/cni:{{ .Values.tag }}"
      volumes: [{name: cni-net-dir, hostPath: {path: /etc/cni/net.d}}]
