kubectl kubecycle status
kubectl kubecycle stop "why, and who to ask"
kubectl kubecycle resume
